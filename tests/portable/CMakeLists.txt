# Builds tickloop with another toolchain, for tests/portable/run.
cmake_minimum_required(VERSION 3.25)
project(portable LANGUAGES CXX)

set(TICKLOOP_ALLOW_GCC12 ON)
set(TICKLOOP_WERROR ON)
add_subdirectory(../.. tickloop)
add_executable(portable main.cpp)
target_link_libraries(portable PRIVATE tickloop::runtime)
