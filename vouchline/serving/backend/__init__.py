"""Where the server's requests are decided: on Kafka, or in its own process."""
