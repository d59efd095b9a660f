# For `make check-neon`: a compiler for 64-bit Arm, and an emulator to run what it builds.
name: hearth-neon
channels: [conda-forge]
dependencies:
  - gxx_impl_linux-aarch64=14
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64
