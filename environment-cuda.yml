# The CUDA compiler. `make run` creates this in .env-cuda/ on a machine with an NVIDIA driver, at a version that suits it.
name: hearth-cuda
channels: [conda-forge]
dependencies:
  - cuda-nvcc-impl
  - cuda-cudart-static
