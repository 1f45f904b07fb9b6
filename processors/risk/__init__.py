"""The maths of the promise."""
