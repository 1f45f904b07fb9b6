"""The learn commands."""
