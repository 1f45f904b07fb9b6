"""A worker's membership of its consumer group, and the order in which it takes records."""
