# Formatters and linters. `make lint` creates this in .env-lint/.
name: hearth-lint
channels: [conda-forge]
dependencies:
  - clang-tools=20
  - ruff
  - mypy
