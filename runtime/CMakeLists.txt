find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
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
# One translation unit, so that a turn inlines the queues and the timers without link-time
# optimisation, which would tie users to our compiler.
set_target_properties(tickloop_runtime PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# GCC's budget for inlining is a share of the unit, and cold code would use it up.
target_compile_options(tickloop_runtime PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=200>)
