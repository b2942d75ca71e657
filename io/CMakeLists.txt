find_package(TBB 2021.8 CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
tickloop_library(tickloop tickloop ${sources})
target_link_libraries(tickloop PUBLIC tickloop::runtime PRIVATE TBB::tbb)
target_include_directories(tickloop PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
set_target_properties(tickloop PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# libtbb is not instrumented, so ThreadSanitizer would report false races on its task objects.
set_source_files_properties(src/pool/arena.cpp PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=thread SKIP_UNITY_BUILD_INCLUSION ON)
