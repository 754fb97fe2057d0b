"""Private: the parts of notebook 04, on RLHF with differential privacy."""
