# A relocatable installation. The package carries Halide, and uses the system's MLIR and LLVM. A
# wheel carries all three, since Halide's own is not made for the newest Pythons.

add_executable(stride0::stride0 ALIAS stride0)
set_target_properties(stride0-generator PROPERTIES EXPORT_NAME generator)

get_filename_component(llvm_folder "${STRIDE0_MLIR_LIBRARY}" DIRECTORY)
if(SKBUILD)
  set(llvm_folder "$ORIGIN/../lib")
  # This older kind of search path also serves the libraries' own needs.
  target_link_options(stride0 PRIVATE LINKER:--disable-new-dtags)
  target_link_options(stride0-generator PRIVATE LINKER:--disable-new-dtags)
  install(CODE "set(program \"$<TARGET_FILE:stride0>\")")
  install(SCRIPT cmake/CarryLibraries.cmake)
else()
  install(FILES LICENSE README.md DESTINATION share/doc/stride0)
  install(DIRECTORY docs examples DESTINATION share/doc/stride0)
endif()
# One file, under the name that the loader asks for, since a wheel cannot hold links.
get_target_property(halide_library Halide::Halide LOCATION)
file(REAL_PATH "${halide_library}" halide_library)
install(FILES "${halide_library}" DESTINATION lib/stride0 RENAME $<TARGET_SONAME_FILE_NAME:Halide::Halide>)
install(FILES "${STRIDE0_HALIDE_ROOT}/share/doc/Halide/LICENSE.txt"
        DESTINATION share/doc/stride0 RENAME LICENSE-Halide)
set_target_properties(stride0 stride0-generator PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib/stride0;${llvm_folder}")

install(TARGETS stride0 stride0-generator EXPORT stride0Targets RUNTIME DESTINATION bin)
install(DIRECTORY "${STRIDE0_FILES}" DESTINATION lib USE_SOURCE_PERMISSIONS)
install(EXPORT stride0Targets NAMESPACE stride0:: DESTINATION lib/cmake/stride0)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(stride0ConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/stride0Config.cmake cmake/stride0Library.cmake
              "${PROJECT_BINARY_DIR}/stride0ConfigVersion.cmake"
        DESTINATION lib/cmake/stride0)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_CONTACT "stride0 maintainers")
set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
set(CPACK_PACKAGING_INSTALL_PREFIX "")
include(CPack)
