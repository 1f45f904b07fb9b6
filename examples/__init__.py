"""Apps to read, run and start from."""
