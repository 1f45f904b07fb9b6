"""A case: one event on its way through the stages."""
