find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/stacks/[^/]*$")
tickloop_library(tickloop_runtime runtime ${sources})
target_link_libraries(tickloop_runtime PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(_LIBCPP_VERSION version TICKLOOP_USES_LIBCXX)
if(TICKLOOP_USES_LIBCXX)
  # libc++ 19 has std::stop_token and std::jthread only with this.
  target_compile_options(tickloop_runtime PUBLIC -fexperimental-library)
endif()
if(TICKLOOP_ALLOW_GCC12)
  target_compile_definitions(tickloop_runtime PUBLIC TICKLOOP_ALLOW_GCC12)
endif()
if(TICKLOOP_ASSERTIONS)
  target_compile_definitions(tickloop_runtime PUBLIC TICKLOOP_ASSERTIONS)
endif()
# Pairs of pointers would be stored one by one and loaded as a vector, which stalls the processor.
target_compile_options(tickloop_runtime PRIVATE -fno-tree-slp-vectorize)
tickloop_precompile(tickloop_runtime src/core/core.hpp)
tickloop_optimise_for_size(src/base/cpu_quota.cpp src/base/site.cpp src/core/inventory.cpp
  src/promise/await_text.cpp src/promise/origin.cpp src/sources/node10_timers.cpp)

# The hot core is one translation unit, so that a turn inlines the queues and the timers without
# link-time optimisation, which would tie users to our compiler. Every program links all of it.
if(NOT CMAKE_UNITY_BUILD)
  file(GLOB hot_core src/inbox/*.cpp src/schedule/*.cpp src/loop/loop*.cpp src/sources/timers.cpp)
  set_source_files_properties(${hot_core} PROPERTIES UNITY_GROUP hot_core)
  set_target_properties(tickloop_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endif()

set_source_files_properties(src/loop/thread_locals.cpp PROPERTIES
  COMPILE_OPTIONS "-g;$<IF:$<CXX_COMPILER_ID:GNU>,-femit-class-debug-always,-fstandalone-debug>"
  SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)

tickloop_needs(wanted tickloop::stacks libdw OPTION TICKLOOP_STACKS)
if(wanted)
  file(GLOB sources CONFIGURE_DEPENDS src/stacks/*.cpp)
  tickloop_library(tickloop_stacks stacks ${sources})
  target_link_libraries(tickloop_stacks PUBLIC tickloop::runtime PRIVATE ${DW_LIBRARY} ${ELF_LIBRARY} ${CMAKE_DL_LIBS})
  target_include_directories(tickloop_stacks SYSTEM PRIVATE ${DW_INCLUDE_DIR})
endif()
