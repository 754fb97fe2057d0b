"""Private: the data, teacher and training behind the GRASP study."""
