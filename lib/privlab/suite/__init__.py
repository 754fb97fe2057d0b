"""Private: runs the notebooks, caches their stages, and stores, checks and reports results."""
