# The clients and the independent implementations that tests compare Hearth with. `make test` creates this in
# .env-oracle/. Hearth itself needs none of it.
name: hearth-oracle
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytest
  - pexpect
  - openai
  - anthropic
  - ollama-python
  - pytorch-cpu
  - transformers>=5
  - tokenizers
  - gguf
  - jinja2
  - jsonschema
  - llama.cpp=*=cpu*
  - pip
  - pip: [playwright]  # drives the machine's Chromium in the slow tests of the page
