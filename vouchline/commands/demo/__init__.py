"""The demo commands."""
