# hearth_embed_page(file): writes the files of web/, and highlight.js, as rows of a C++ table.
function(hearth_embed_page output)
  # conda-forge has highlight.js only as a part of mdBook, whose `init` writes it out.
  set(book ${CMAKE_CURRENT_BINARY_DIR}/book)
  if(NOT EXISTS ${book}/theme/highlight.js)
    find_program(MDBOOK mdbook REQUIRED)
    execute_process(COMMAND ${MDBOOK} init --theme --force --ignore none --title page ${book}
      OUTPUT_QUIET ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
  endif()

  set(web ${PROJECT_SOURCE_DIR}/web)
  file(GLOB files CONFIGURE_DEPENDS ${web}/*.html ${web}/*.css ${web}/*.js ${web}/*.svg)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(rows "")
  foreach(file ${files} ${book}/theme/highlight.js)
    cmake_path(GET file FILENAME name)
    file(READ ${file} text)
    string(APPEND rows "{\"${name}\", R\"hearth_page(${text})hearth_page\"sv},\n")
  endforeach()
  file(WRITE ${output}.new "${rows}")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
endfunction()
