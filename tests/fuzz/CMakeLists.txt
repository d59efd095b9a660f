# Each NAME_fuzz.cpp is a libFuzzer target, with the words of its input in NAME.dict. `make fuzz` links and runs them;
# other builds only check that they compile.
function(hearth_fuzzer name)
  if(HEARTH_FUZZ)
    add_executable(${name}_fuzz ${name}_fuzz.cpp)
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzz OBJECT ${name}_fuzz.cpp)
    target_compile_options(${name}_fuzz PRIVATE -O0)
  endif()
  target_link_libraries(${name}_fuzz PRIVATE ${ARGN})
endfunction()

hearth_fuzzer(gguf hearth_format)
hearth_fuzzer(safetensors hearth_format)
hearth_fuzzer(jinja hearth_text)
