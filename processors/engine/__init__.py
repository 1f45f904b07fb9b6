"""All that happens to a case, as one function of its input and the stored state. It knows no Kafka."""
