"""What a worker keeps locally as a copy of a topic: keyed state, models and knowledge."""
