find_package(TBB 2021.8 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(tls|fetch)/[^/]*$")
tickloop_library(tickloop tickloop ${sources})
target_link_libraries(tickloop PUBLIC tickloop::runtime PRIVATE TBB::tbb)
target_include_directories(tickloop PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
tickloop_precompile(tickloop ${PROJECT_SOURCE_DIR}/runtime/src/port/port.hpp)
tickloop_optimise_for_size(src/files/path_watch.cpp src/io/directories.cpp src/io/watch_path.cpp src/io/write_file.cpp)

# libtbb is not instrumented, so ThreadSanitizer would report false races on its task objects.
set_source_files_properties(src/pool/arena.cpp PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=thread SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)

function(optional_library name)
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  tickloop_library(tickloop_${name} ${name} ${sources})
  target_link_libraries(tickloop_${name} PUBLIC tickloop::tickloop PRIVATE ${ARGN})
  target_include_directories(tickloop_${name} PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
endfunction()

tickloop_needs(wanted tickloop::tls OpenSSL OPTION TICKLOOP_TLS)
if(wanted)
  optional_library(tls OpenSSL::SSL)
  # Later versions deprecate calls for which 3.0 has no replacement.
  target_compile_definitions(tickloop_tls PRIVATE OPENSSL_API_COMPAT=30000)
endif()
tickloop_needs(wanted tickloop::fetch CURL ZLIB OPTION TICKLOOP_FETCH)
if(wanted)
  optional_library(fetch CURL::libcurl ZLIB::ZLIB ${CMAKE_DL_LIBS})
endif()
