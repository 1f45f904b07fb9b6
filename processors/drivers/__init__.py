"""Drivers of the engine that need no broker. The one on Kafka is `streams/roles/engine_driver.py`."""
