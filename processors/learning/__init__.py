"""Learned questions: declaring them, fitting them, and their models at work."""
