"""Private: the other studies' defences and attacks, on one corpus and one model."""
