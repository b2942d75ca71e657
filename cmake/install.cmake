# Install rules, and the files by which other projects find the library.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tickloop)

install(TARGETS tickloop_runtime EXPORT tickloop-targets)
install(DIRECTORY runtime/include/ TYPE INCLUDE)
if(TICKLOOP_IO)
  install(TARGETS tickloop EXPORT tickloop-targets)
  install(DIRECTORY io/include/ TYPE INCLUDE)
endif()
install(EXPORT tickloop-targets NAMESPACE tickloop:: DESTINATION ${package_dir})

configure_package_config_file(cmake/tickloop-config.cmake.in tickloop-config.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(tickloop-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/tickloop-config.cmake
  ${PROJECT_BINARY_DIR}/tickloop-config-version.cmake
  DESTINATION ${package_dir})
