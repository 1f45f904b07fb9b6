"""Deciders: the models that propose answers."""
