"""Private: the data, methods, attacks and figures of notebook 01."""
