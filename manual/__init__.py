"""Writes the manual's figures from the references. `python -m manual` renews them."""
