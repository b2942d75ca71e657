find_package(benchmark CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(TBB 2021.8 CONFIG REQUIRED)
find_library(UV_LIBRARY uv REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
find_path(MOODYCAMEL_INCLUDE_DIR concurrentqueue/concurrentqueue.h REQUIRED)

add_library(peers INTERFACE)
target_include_directories(peers INTERFACE . ${PROJECT_SOURCE_DIR}/runtime/src)
target_include_directories(peers SYSTEM INTERFACE ${ASIO_INCLUDE_DIR} ${MOODYCAMEL_INCLUDE_DIR})
target_link_libraries(peers INTERFACE ${UV_LIBRARY})
# Asio 1.22 does not know that Clang has standard coroutines.
target_compile_definitions(peers INTERFACE ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)

file(GLOB sources CONFIGURE_DEPENDS micro/*.cpp)
tickloop_program(tickloop-bench ${sources} lab/stress/cpus.cpp)
target_link_libraries(tickloop-bench PRIVATE peers benchmark::benchmark_main)
set_target_properties(tickloop-bench PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(TARGET tickloop::tls)
  find_package(OpenSSL 3 REQUIRED)
  target_sources(tickloop-bench PRIVATE micro/tls/throughput.cpp)
  target_link_libraries(tickloop-bench PRIVATE tickloop::tls OpenSSL::SSL)
  tickloop_add_certificates(tickloop-bench)
endif()

# The lab is a library and a main(), so that the tests can call it. Only what measures is fully
# optimised, which halves the time of the build.
file(GLOB measuring CONFIGURE_DEPENDS lab/stress/*.cpp lab/starve/*.cpp lab/session.cpp)
file(GLOB presenting CONFIGURE_DEPENDS lab/results/*.cpp lab/report/*.cpp lab/units.cpp lab/commands.cpp
  lab/output.cpp lab/top.cpp)
add_library(lab-measuring STATIC ${measuring})
add_library(lab-presenting STATIC ${presenting})
foreach(part lab-measuring lab-presenting)
  target_link_libraries(${part} PUBLIC tickloop::tickloop peers fmt::fmt TBB::tbb)
  set_target_properties(${part} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  tickloop_own_target(${part})
endforeach()
target_link_libraries(lab-measuring PUBLIC lab-presenting)
target_link_libraries(lab-presenting PUBLIC lab-measuring nlohmann_json::nlohmann_json)
target_compile_definitions(lab-presenting PRIVATE
  LAB_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_compile_options(lab-presenting PRIVATE $<$<CONFIG:Release>:-O1>)

tickloop_program(tickloop-lab lab/main.cpp)
target_link_libraries(tickloop-lab PRIVATE lab-presenting CLI11::CLI11)
target_compile_options(tickloop-lab PRIVATE -O0)
