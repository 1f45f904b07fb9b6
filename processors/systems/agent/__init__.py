"""An agent that learns what its actions do from their outcomes, and acts on that."""
