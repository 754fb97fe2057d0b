"""Private: the data, models, measures and figures of notebook 05."""
