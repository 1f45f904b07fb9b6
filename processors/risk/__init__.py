"""The statistics behind a promised error rate: bounds, the choice of thresholds, and the running risk budget."""
