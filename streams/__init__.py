"""Kafka: topics, the transactional loop, state, the client and the local broker."""
