"""What each kind of worker reads and writes."""
