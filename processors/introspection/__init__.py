"""Reading the user's Python: its source, its type hints and its fingerprint."""
