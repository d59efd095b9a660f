# For `make check-neon`, which installs the builds for 64-bit Arm: what the CPU device links.
name: hearth-neon-libraries
channels: [conda-forge]
dependencies:
  - libhwy>=1.3
  - fmt
  - nlohmann_json
