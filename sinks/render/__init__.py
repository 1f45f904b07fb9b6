"""Decisions, catalogs, solutions and quotes, as text or markup for a person."""
