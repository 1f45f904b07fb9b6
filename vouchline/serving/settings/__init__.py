"""Showing an app's parameters and decision tables, trying a change on its stored cases, and saving it."""
