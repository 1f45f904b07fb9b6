"""Deciding whether a text says something that its source does not."""
