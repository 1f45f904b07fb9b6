"""Every role on three brokers, through seeded faults, and an audit of what they leave."""
