find_program(NODE_PROGRAM node)
if(NODE_PROGRAM)
  add_test(NAME Js.Scripts COMMAND ${NODE_PROGRAM} ${CMAKE_CURRENT_SOURCE_DIR}/scripts_test.js $<TARGET_FILE:tickloop-js>)
  add_test(NAME Js.Cases COMMAND ${NODE_PROGRAM} ${CMAKE_CURRENT_SOURCE_DIR}/cases.js $<TARGET_FILE:tickloop-js>)
  if(CMAKE_BUILD_TYPE STREQUAL "Release")
    add_test(NAME Js.PageInChromium COMMAND ${NODE_PROGRAM} ${CMAKE_CURRENT_SOURCE_DIR}/page_test.js $<TARGET_FILE:tickloop-js>)
    set_tests_properties(Js.PageInChromium PROPERTIES SKIP_RETURN_CODE 77)
    foreach(profile browser node)
      add_test(NAME Js.RecordedPrograms/${profile}
        COMMAND ${NODE_PROGRAM} ${CMAKE_CURRENT_SOURCE_DIR}/recorded_test.js $<TARGET_FILE:tickloop-js> ${profile})
    endforeach()
  endif()
endif()

# scripts/promises-aplus runs it.
tickloop_program(promises-aplus aplus.cpp)
target_link_libraries(promises-aplus PRIVATE js-host)
target_compile_options(promises-aplus PRIVATE -O0)
