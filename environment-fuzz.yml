# libFuzzer comes with Clang. `make fuzz` creates this in .env-fuzz/.
name: hearth-fuzz
channels: [conda-forge]
dependencies:
  - clangxx=20
  - compiler-rt=20
  - gxx=14
  - sysroot_linux-64=2.28
