"""Judging an answer: hard checks, checks on the answer, constraints and evidence. Several stages use them."""
