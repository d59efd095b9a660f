if(HEARTH_LIBRARY)
  hearth_test(library USES hearth::hearth)
endif()
