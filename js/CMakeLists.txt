tickloop_needs(wanted tickloop-js SpiderMonkey CLI11 nlohmann_json OPTION TICKLOOP_JS)
if(NOT wanted)
  return()
endif()

set(globals "")
foreach(name console process timers messages modules events dom fetch)
  file(READ globals/${name}.js text)
  string(APPEND globals "{\"${name}.js\", R\"embedded(${text})embedded\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS globals/${name}.js page.html)
endforeach()
file(READ page.html page)
configure_file(embedded.hpp.in embedded.hpp @ONLY)

# A library and a main(), so that a test can add functions of its own.
add_library(js-host STATIC dom.cpp engine.cpp files.cpp host.cpp scheduling.cpp story.cpp value.cpp)
target_include_directories(js-host PUBLIC .)
target_include_directories(js-host SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(js-host PUBLIC tickloop::tickloop PRIVATE PkgConfig::mozjs nlohmann_json::nlohmann_json)
target_compile_options(js-host PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(js-host PROPERTIES UNITY_BUILD ON)
# SpiderMonkey links its roots into a list on the stack, which GCC takes for a mistake.
set_source_files_properties(engine.cpp value.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-pointer>)
if(TARGET tickloop::fetch)
  target_sources(js-host PRIVATE fetch.cpp)
  target_link_libraries(js-host PRIVATE tickloop::fetch)
  target_compile_definitions(js-host PRIVATE JS_HAS_FETCH)
endif()
tickloop_own_target(js-host)

tickloop_program(tickloop-js main.cpp)
target_link_libraries(tickloop-js PRIVATE js-host CLI11::CLI11)
target_compile_options(tickloop-js PRIVATE -O0)
