# The tools are those in .venv, so that a commit is held to the same versions as `make test`.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and mypy
        entry: make lint
        language: system
        types_or: [python, jupyter]
        pass_filenames: false
      - id: own-data
        name: notebooks are set to built-in data, since their outputs quote it
        entry: '^\s*"data = (?!\\"builtin\\")'
        language: pygrep
        types: [jupyter]
