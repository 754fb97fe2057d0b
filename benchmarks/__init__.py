"""Times privlab beside other libraries. Run it with `make benchmark`."""
