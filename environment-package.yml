# What packaging/stage.sh needs. `make package` and `make install` create this in .env-package/.
name: hearth-package
channels: [conda-forge]
dependencies:
  - patchelf
  - jq
