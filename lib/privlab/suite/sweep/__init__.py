"""Private: one study at every point of a grid, here or on a Ray cluster."""
