"""Connections, topics, readers and transactions."""
