"""The knowledge commands."""
