tickloop_needs(has_peers "the benchmarks and the lab" libuv Asio)
if(NOT has_peers)
  return()
endif()

add_library(peers INTERFACE)
target_include_directories(peers INTERFACE . ${PROJECT_SOURCE_DIR}/runtime/src)
target_include_directories(peers SYSTEM INTERFACE ${ASIO_INCLUDE_DIR} ${UV_INCLUDE_DIR})
target_link_libraries(peers INTERFACE ${UV_LIBRARY})
# Asio 1.22 does not know that Clang has standard coroutines.
target_compile_definitions(peers INTERFACE ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)

tickloop_needs(wanted tickloop-bench benchmark moodycamel)
if(wanted)
  file(GLOB sources CONFIGURE_DEPENDS micro/*.cpp)
  tickloop_program(tickloop-bench ${sources} lab/stress/cpus.cpp)
  target_include_directories(tickloop-bench SYSTEM PRIVATE ${MOODYCAMEL_INCLUDE_DIR})
  target_link_libraries(tickloop-bench PRIVATE peers benchmark::benchmark_main)
  set_target_properties(tickloop-bench PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  if(TARGET tickloop::tls)
    tickloop_needs(has_certificates "the benchmark of TLS" OpenSSL openssl)
  endif()
  if(has_certificates)
    target_sources(tickloop-bench PRIVATE micro/tls/throughput.cpp)
    target_link_libraries(tickloop-bench PRIVATE tickloop::tls OpenSSL::SSL)
    tickloop_add_certificates(tickloop-bench)
  endif()
endif()

tickloop_needs(wanted tickloop-lab CLI11 fmt nlohmann_json libdw moodycamel)
if(wanted AND NOT TARGET tickloop::stacks)
  message(STATUS "Skipping tickloop-lab, since TICKLOOP_STACKS is off")
endif()
if(NOT wanted OR NOT TARGET tickloop::stacks)
  return()
endif()
find_package(TBB 2021.8 CONFIG REQUIRED)

# Only what measures is fully optimised, which halves the time of the build.
file(GLOB measuring CONFIGURE_DEPENDS lab/stress/*.cpp lab/starve/*.cpp lab/session.cpp)
file(GLOB presenting CONFIGURE_DEPENDS lab/results/*.cpp lab/report/*.cpp lab/catalogue.cpp lab/commands.cpp
  lab/output.cpp lab/top.cpp lab/units.cpp)
add_library(lab-measuring OBJECT ${measuring})
add_library(lab-presenting OBJECT ${presenting})
add_library(lab-command-line OBJECT lab/command_line.cpp)

# It is static even beside shared libraries, since all that it exports is one function.
add_library(tickloop_lab STATIC)
add_library(tickloop::lab ALIAS tickloop_lab)
set_target_properties(tickloop_lab PROPERTIES EXPORT_NAME lab)
target_include_directories(tickloop_lab PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/lab/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tickloop_lab PUBLIC tickloop::tickloop PRIVATE tickloop::stacks fmt::fmt TBB::tbb ${UV_LIBRARY})

foreach(part lab-measuring lab-presenting lab-command-line)
  target_include_directories(${part} PRIVATE lab/include)
  target_link_libraries(${part} PRIVATE tickloop::tickloop peers fmt::fmt TBB::tbb)
  set_target_properties(${part} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 POSITION_INDEPENDENT_CODE ON)
  tickloop_own_target(${part})
  target_sources(tickloop_lab PRIVATE $<TARGET_OBJECTS:${part}>)
endforeach()
target_include_directories(lab-measuring SYSTEM PRIVATE ${MOODYCAMEL_INCLUDE_DIR})
# Its reports name lines of its own.
target_compile_options(lab-measuring PRIVATE -g1)
target_link_libraries(lab-presenting PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(lab-presenting PRIVATE
  LAB_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
target_compile_options(lab-presenting PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(lab-command-line PRIVATE CLI11::CLI11)
target_compile_options(lab-command-line PRIVATE -O0)

tickloop_program(tickloop-lab lab/main.cpp)
target_link_libraries(tickloop-lab PRIVATE tickloop::lab)
