find_package(GTest CONFIG REQUIRED)
find_package(TBB 2021.8 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
include(GoogleTest)

# Full optimisation of test code doubles the time of a build.
add_compile_options($<$<CONFIG:Release>:-O1>)

add_library(ordering-interpreter OBJECT ordering/interpreter.cpp)
target_include_directories(ordering-interpreter PUBLIC .)
target_link_libraries(ordering-interpreter PUBLIC tickloop::tickloop nlohmann_json::nlohmann_json)
tickloop_own_target(ordering-interpreter)
tickloop_program(ordering-runner ordering/runner.cpp)
target_link_libraries(ordering-runner PRIVATE ordering-interpreter)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/*.cpp io/*.cpp ordering/*_test.cpp support/*.cpp)
tickloop_program(tickloop-tests ${sources})
target_compile_definitions(tickloop-tests PRIVATE ORDERING_CASES="${CMAKE_CURRENT_SOURCE_DIR}/ordering/cases")
target_include_directories(tickloop-tests PRIVATE ${PROJECT_SOURCE_DIR}/io/src ${PROJECT_SOURCE_DIR}/runtime/src)
target_link_libraries(tickloop-tests PRIVATE ordering-interpreter GTest::gmock TBB::tbb)
# Lets support/counters.cpp count the reads of std::chrono::steady_clock, and stand in for it.
target_link_options(tickloop-tests PRIVATE LINKER:--wrap=_ZNSt6chrono3_V212steady_clock3nowEv,--wrap=epoll_wait)
# Lets support/failing_calls.cpp count these calls and make them fail.
foreach(call fdatasync fsync ftruncate mkdir opendir pwrite pwritev2 remove rename waitid writev)
  target_link_options(tickloop-tests PRIVATE LINKER:--wrap=${call})
endforeach()
set_target_properties(tickloop-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)
set_source_files_properties(support/host_tbb.cpp PROPERTIES
  COMPILE_OPTIONS -fno-sanitize=thread SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(support/counters.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

gtest_discover_tests(tickloop-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
foreach(machine one-cpu serial-tbb)
  gtest_discover_tests(tickloop-tests DISCOVERY_MODE PRE_TEST
    TEST_FILTER "Pool.*:Replay.*" EXTRA_ARGS --${machine} TEST_PREFIX ${machine}/)
endforeach()

if(CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  tickloop_program(planted-race races/planted_race.cpp)
  add_test(NAME ThreadSanitizer.SeesARaceWithAPoolJob COMMAND planted-race)
  set_tests_properties(ThreadSanitizer.SeesARaceWithAPoolJob PROPERTIES
    PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()

if(CMAKE_CXX_FLAGS MATCHES "sanitize")
  target_compile_definitions(tickloop-tests PRIVATE TICKLOOP_SANITIZED)
else()
  find_package(PkgConfig QUIET)
  foreach(host "glib;glib-2.0" "qt;Qt6Core")
    list(POP_FRONT host name)
    if(PKG_CONFIG_FOUND)
      pkg_check_modules(${name} QUIET IMPORTED_TARGET ${host})
    endif()
    if(TARGET PkgConfig::${name})
      add_library(host-${name} INTERFACE)
      target_link_libraries(host-${name} INTERFACE PkgConfig::${name})
      target_compile_options(host-${name} INTERFACE -fPIC)  # Qt asks for it.
    endif()
  endforeach()
  add_subdirectory(compile)
  add_subdirectory(docs)
  add_subdirectory(hosts)
  add_subdirectory(layers)
  add_subdirectory(plugin)
  add_subdirectory(races)
  # tests/install/run builds this outside the project. Here it gets the warnings and clang-tidy.
  tickloop_program(install-user install/main.cpp)
  target_compile_options(install-user PRIVATE -O0)
endif()
tickloop_program(tickloop-soak soak/soak.cpp)
add_test(NAME Soak.Briefly COMMAND tickloop-soak 100000 1)

if(TICKLOOP_BENCH)
  add_subdirectory(lab)
endif()
if(TICKLOOP_EXAMPLES)
  include(examples.cmake)
endif()
