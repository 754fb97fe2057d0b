"""Private: attacks on a language model's training data, which several studies share."""
