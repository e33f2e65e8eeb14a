# The tools come from the extra `lint` of the active environment, so they are those that CI runs.
default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: import-layers
        name: import layers
        entry: lint-imports
        language: system
        pass_filenames: false
        files: ^(doe_dask/|pyproject\.toml)
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        pass_filenames: false
        files: ^doe_dask/
        stages: [pre-push, manual]
