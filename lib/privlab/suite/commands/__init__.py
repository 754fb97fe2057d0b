"""The commands that apply one tool to a user's own files, with no notebook."""
