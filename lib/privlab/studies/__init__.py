"""What only a notebook needs. Each study has a package, which its `spec` makes known."""
