"""The develop commands."""
