find_package(hwy 1.3 REQUIRED)
hearth_library(device USES hearth_format hwy::hwy)
# Only the instruction sets whose kernels differ, beside the compiler's baseline.
target_compile_definitions(hearth_device PUBLIC
  "$<$<COMPILE_LANGUAGE:CXX>:HWY_DISABLED_TARGETS=(~(HWY_AVX3_DL|HWY_AVX2|HWY_SSE2|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))>")
