"""The logic of a decision. Nothing here knows Kafka, so every driver runs the same code."""
