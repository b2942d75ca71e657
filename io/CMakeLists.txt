find_package(TBB 2021.8 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(tls|fetch)/[^/]*$")
tickloop_library(tickloop tickloop ${sources})
target_link_libraries(tickloop PUBLIC tickloop::runtime PRIVATE TBB::tbb)
target_include_directories(tickloop PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
set_target_properties(tickloop PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# libtbb is not instrumented, so ThreadSanitizer would report false races on its task objects.
set_source_files_properties(src/pool/arena.cpp PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=thread SKIP_UNITY_BUILD_INCLUSION ON)

function(optional_library name)
  file(GLOB sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  tickloop_library(tickloop_${name} ${name} ${sources})
  target_link_libraries(tickloop_${name} PUBLIC tickloop::tickloop PRIVATE ${ARGN})
  target_include_directories(tickloop_${name} PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
  set_target_properties(tickloop_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

if(TICKLOOP_TLS)
  find_package(OpenSSL 3 QUIET)
  if(OpenSSL_FOUND)
    optional_library(tls OpenSSL::SSL)
  endif()
endif()
if(TICKLOOP_FETCH)
  find_package(CURL 7.87 QUIET)
  if(CURL_FOUND)
    optional_library(fetch CURL::libcurl)
  endif()
endif()
