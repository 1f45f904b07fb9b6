"""What leaves the stream."""
