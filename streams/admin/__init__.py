"""Operators' tasks on an app's topics."""
