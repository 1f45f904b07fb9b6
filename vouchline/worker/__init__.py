"""A worker process, which joins one role of `streams` to the sinks."""

import gc

# The imports, and then each batch, make thousands of objects, which the default threshold would scan again and again.
gc.set_threshold(100_000)
