"""The logic of a decision. Nothing here knows Kafka, so every door runs the same code."""
