"""Calling the user's functions for a batch of cases."""
