"""The stream commands."""
