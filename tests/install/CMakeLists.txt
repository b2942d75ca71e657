# A project outside tickloop that uses it: installed, or with -DFETCH_FROM=URL by FetchContent.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

if(FETCH_FROM)
  foreach(package GTest benchmark CLI11 fmt nlohmann_json)
    set(CMAKE_DISABLE_FIND_PACKAGE_${package} ON)
  endforeach()
  set(settings_before "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_CXX_STANDARD}")
  include(FetchContent)
  FetchContent_Declare(tickloop GIT_REPOSITORY ${FETCH_FROM} GIT_TAG ${FETCH_TAG})
  FetchContent_MakeAvailable(tickloop)
  get_target_property(inherited tickloop::tickloop INTERFACE_COMPILE_OPTIONS)
  if(TARGET tickloop-tests OR inherited
     OR NOT settings_before STREQUAL "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_CXX_STANDARD}")
    message(FATAL_ERROR "tickloop brought tests or settings into its parent")
  endif()
else()
  find_package(tickloop 0.3 REQUIRED COMPONENTS tls fetch stacks OPTIONAL_COMPONENTS lab)
endif()

add_executable(outside main.cpp)
target_link_libraries(outside PRIVATE tickloop::tickloop)

add_executable(outside-optional optional.cpp)
target_link_libraries(outside-optional PRIVATE tickloop::tls tickloop::fetch tickloop::stacks)

if(TARGET tickloop::lab)
  add_executable(outside-lab ../../examples/lab/handler.cpp)
  target_link_libraries(outside-lab PRIVATE tickloop::lab)
endif()

add_executable(outside-runtime main.cpp)
target_compile_definitions(outside-runtime PRIVATE RUNTIME_ONLY)
target_link_libraries(outside-runtime PRIVATE tickloop::runtime)
