# Formatters and linters. `make lint` creates this in .env-lint/.
name: hearth-lint
channels: [conda-forge]
dependencies:
  - clang-tools=22  # older ones also run their matchers over system headers, which is slow
  - clang-22  # the compiler headers that clang-tidy reads
  - ruff
  - mypy
  - typescript
  - nodejs>=20
