# Formatters and linters. `make lint` creates this in .env-lint/.
name: hearth-lint
channels: [conda-forge]
dependencies:
  - clang-tools=20
  - clang-20  # the compiler headers that clang-tidy reads
  - ruff
  - mypy
