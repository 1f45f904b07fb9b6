"""The guard commands."""
