"""The models commands."""
