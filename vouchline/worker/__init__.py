"""A worker process, which joins one role of `streams` to the sinks."""
