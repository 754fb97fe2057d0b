"""Private: the PATCH study that notebook 03 walks through."""
