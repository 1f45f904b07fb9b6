"""The cli commands."""
