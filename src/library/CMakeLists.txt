# libhearth.so, for other programs. It exports one class, whose header needs only the standard library.
add_library(libhearth SHARED language_model.cpp)
add_library(hearth::hearth ALIAS libhearth)
set_target_properties(libhearth PROPERTIES OUTPUT_NAME hearth EXPORT_NAME hearth CXX_VISIBILITY_PRESET hidden
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_sources(libhearth PUBLIC FILE_SET HEADERS BASE_DIRS include FILES include/hearth/hearth.h)
target_compile_features(libhearth INTERFACE cxx_std_17)
target_link_libraries(libhearth PRIVATE hearth_cli)
target_link_options(libhearth PRIVATE LINKER:--exclude-libs=ALL,--as-needed)
hearth_warnings(libhearth)
add_dependencies(hearth libhearth)  # so that whatever builds the program can be installed

include(CMakePackageConfigHelpers)
write_basic_package_version_file(hearth-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS libhearth EXPORT hearth-targets LIBRARY DESTINATION lib FILE_SET HEADERS)
install(EXPORT hearth-targets NAMESPACE hearth:: DESTINATION lib/cmake/hearth)
install(FILES hearth-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/hearth-config-version.cmake DESTINATION lib/cmake/hearth)
