# Sets hearth_commit and hearth_build_number, and has a new commit configure again.
function(ask_git result fallback)
  execute_process(COMMAND git ${ARGN} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} RESULT_VARIABLE failed
                  OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(failed)
    set(answer ${fallback})
  endif()
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

ask_git(hearth_commit unknown rev-parse --short HEAD)
ask_git(hearth_build_number 0 rev-list --count HEAD)
ask_git(head_log "" rev-parse --path-format=absolute --git-path logs/HEAD)
if(EXISTS "${head_log}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${head_log})
endif()
