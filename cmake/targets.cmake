function(hearth_warnings target)
  target_compile_options(${target} PRIVATE
    $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${HEARTH_WERROR}>:-Werror>>)
endfunction()

# hearth_precompile(target group [headers...]): the first target of a group precompiles the headers for all of it.
function(hearth_precompile target group)
  if(NOT HEARTH_PRECOMPILE)
    return()
  endif()
  get_property(first GLOBAL PROPERTY hearth_precompiles_${group})
  if(first)
    target_precompile_headers(${target} REUSE_FROM ${first})
  else()
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h ${ARGN})
    set_property(GLOBAL PROPERTY hearth_precompiles_${group} ${target})
  endif()
endfunction()

# hearth_library(name [RECURSE] USES targets...): the .cpp files of this folder as the library hearth_<name>.
function(hearth_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "RECURSE" "" "USES")
  if(arg_RECURSE)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  else()
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(hearth_${name} STATIC ${sources})
  target_include_directories(hearth_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(hearth_${name} PUBLIC ${arg_USES})
  # Every FMA is written out, so that results do not depend on what the optimiser fuses.
  target_compile_options(hearth_${name} PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
  if(HEARTH_LIBRARY)
    # Position-independent code is then as fast as a program's.
    set_target_properties(hearth_${name} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  endif()
  hearth_warnings(hearth_${name})
  hearth_precompile(hearth_${name} source)
endfunction()

# hearth_test(name USES targets...): the .cpp files of this folder as the GoogleTest program <name>_test.
function(hearth_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${arg_USES} hearth_base GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0)  # tests spend their time in the libraries, and compile thrice as fast
  hearth_precompile(${name}_test tests <gmock/gmock.h>)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()
