"""A case, which is one event on its way through the stages, and the typed records that it holds."""
