"""The data, evaluation and figures of notebook 01."""
