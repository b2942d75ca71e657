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

set(pkgconfig_libraries -ltickloop_runtime)
if(TICKLOOP_IO)
  set(pkgconfig_libraries "-ltickloop -ltickloop_runtime")
  if(NOT BUILD_SHARED_LIBS)
    set(pkgconfig_requires tbb)
  endif()
endif()
if(TICKLOOP_ALLOW_GCC12)
  set(pkgconfig_definitions -DTICKLOOP_ALLOW_GCC12)
endif()
file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/tickloop.pc.in tickloop.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tickloop.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

foreach(program tickloop-lab tickloop-js)
  if(TARGET ${program})
    set_target_properties(${program} PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
    install(TARGETS ${program})
  endif()
endforeach()
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
