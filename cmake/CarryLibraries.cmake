# Run when a wheel is made: copies the libraries that `program` needs into it, with their licences.
# Install.cmake adds Halide, and every machine has the others that are left out.

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "${program}" RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|Halide)\\.so")
set(licences "${CMAKE_INSTALL_PREFIX}/share/licences")
file(MAKE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/lib" "${licences}")
foreach(library IN LISTS libraries)
  # Under the name that the loader asks for, since a wheel cannot hold links.
  get_filename_component(name "${library}" NAME)
  file(COPY_FILE "${library}" "${CMAKE_INSTALL_PREFIX}/lib/${name}")
  execute_process(COMMAND dpkg-query --search "*/${name}" OUTPUT_VARIABLE owners ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owners}")
  if(EXISTS "/usr/share/doc/${package}/copyright")
    file(COPY_FILE "/usr/share/doc/${package}/copyright" "${licences}/${name}.txt")
  endif()
endforeach()
