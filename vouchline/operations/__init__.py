"""Operators' tasks that span the topics and the sinks."""
