# Install rules, and the files by which other projects find the library.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tickloop)

install(TARGETS tickloop_runtime EXPORT tickloop-targets)
install(DIRECTORY runtime/include/ TYPE INCLUDE)
install(FILES runtime/tickloop-gdb.py DESTINATION ${CMAKE_INSTALL_DATADIR}/tickloop)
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

if(TICKLOOP_ALLOW_GCC12)
  set(pkgconfig_definitions -DTICKLOOP_ALLOW_GCC12)
endif()
if(TICKLOOP_USES_LIBCXX)
  string(APPEND pkgconfig_definitions " -fexperimental-library")
endif()
file(RELATIVE_PATH includes_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pkgconfig_includes "\${pcfiledir}/${includes_from_pkgconfig}")
if(IS_ABSOLUTE ${CMAKE_INSTALL_INCLUDEDIR})
  set(pkgconfig_includes ${CMAKE_INSTALL_INCLUDEDIR})
endif()

# Only a static library needs its users to link `dependency`.
function(install_pkgconfig name libraries requires dependency)
  if(NOT BUILD_SHARED_LIBS)
    string(APPEND requires " ${dependency}")
  endif()
  configure_file(cmake/tickloop.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

if(TICKLOOP_IO)
  install_pkgconfig(tickloop "-ltickloop -ltickloop_runtime" "" tbb)
else()
  install_pkgconfig(tickloop -ltickloop_runtime "" "")
endif()
foreach(part "tls;openssl" "fetch;libcurl zlib" "stacks;libdw libelf")
  list(POP_FRONT part name)
  if(TARGET tickloop_${name})
    install(TARGETS tickloop_${name} EXPORT tickloop-${name}-targets)
    install(EXPORT tickloop-${name}-targets NAMESPACE tickloop:: DESTINATION ${package_dir})
    install_pkgconfig(tickloop-${name} -ltickloop_${name} tickloop "${part}")
  endif()
endforeach()

if(TARGET tickloop_lab)
  install(TARGETS tickloop_lab EXPORT tickloop-lab-targets)
  install(EXPORT tickloop-lab-targets NAMESPACE tickloop:: DESTINATION ${package_dir})
  install(DIRECTORY bench/lab/include/ TYPE INCLUDE)
  install_pkgconfig(tickloop-lab -ltickloop_lab "tickloop-stacks fmt libuv tbb" "")
endif()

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
