"""The key-value store in which the engine keeps its state."""
