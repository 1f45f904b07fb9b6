"""Answers questions with the clingo answer set solver.

A worker runs `solver`, `rounds`, `llm_program_writer` and `sandbox`. Untrusted programs are parsed and solved only in
a child process, whose entry point is `clingo_process`; `jobs` holds what passes between the two. `choice` is separate:
it solves the engine's own small optimisation problems.
"""
