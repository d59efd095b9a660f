include("${CMAKE_CURRENT_LIST_DIR}/hearth-targets.cmake")

# A process has one C++ runtime, and a package's may be newer than that of the user's compiler.
get_filename_component(hearth_runtime "${CMAKE_CURRENT_LIST_DIR}/../../hearth/libstdc++.so.6" ABSOLUTE)
if(EXISTS "${hearth_runtime}")
  set_property(TARGET hearth::hearth PROPERTY INTERFACE_LINK_LIBRARIES "${hearth_runtime}")
endif()
unset(hearth_runtime)
