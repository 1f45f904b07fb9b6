"""Proves by counting that a program has no solution, where a search would take ages: 21 shifts, and room for 20.

`circuit` reads the ground program as threshold gates. `inequalities`, `products` and `cuts` derive linear inequalities
that every answer set meets. `certificate` finds multiples of those whose sum cannot hold, and checks that in whole
numbers. `proof` joins these steps, and `wording` puts the sum into a sentence. All run in the clingo child process.

Replay derives the inequalities again, and looks the stored ones up by their `key`. So they are a stored format: more
may be derived, but none may go or change its key.
"""
