set(check -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
add_test(NAME Layers.IncludesRunOneWay COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} ${check})

# A tree of one file, whose one include must be refused.
function(planted_include name file included expected)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(WRITE ${root}/${file} "#include \"${included}\"\n")
  add_test(NAME Layers.${name} COMMAND ${CMAKE_COMMAND} -DROOT=${root} ${check})
  set_tests_properties(Layers.${name} PROPERTIES PASS_REGULAR_EXPRESSION ${expected})
endfunction()

planted_include(ALaterLayerIsCaught runtime/src/core/a.hpp sources/timers.hpp later)
planted_include(APublicHeaderIsChecked runtime/include/tickloop/promise.hpp tickloop/loop.hpp later)
planted_include(GoingAroundThePortIsCaught io/src/system/a.hpp core/core.hpp around)
