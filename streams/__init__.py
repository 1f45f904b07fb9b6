"""Kafka: topics, the transactional runner, state, the client and the local broker."""
