"""The operate commands."""
