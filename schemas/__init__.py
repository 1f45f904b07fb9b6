"""What is on the wire: records, their codecs and their hashes."""
