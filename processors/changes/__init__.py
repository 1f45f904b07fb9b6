"""Running a stored case again with something changed: the catalog, the model or the event."""
