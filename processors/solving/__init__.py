"""Answers from clingo. Only `sandbox`, `solver` and `writing` run in a worker; the rest runs in its child."""
