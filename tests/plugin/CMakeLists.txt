# A plugin and its hosts, each of which links the static library.
if(BUILD_SHARED_LIBS)
  return()
endif()

add_library(test-plugin MODULE plugin.cpp)
target_link_libraries(test-plugin PRIVATE tickloop::tickloop)
tickloop_own_target(test-plugin)
# A unique symbol, which GCC makes by default, would keep the plugin loaded.
target_link_options(test-plugin PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_library(open-plugin MODULE $<TARGET_OBJECTS:test-plugin>)
target_link_libraries(open-plugin PRIVATE tickloop::tickloop)

add_library(plugin-host-code OBJECT host.cpp)
target_link_libraries(plugin-host-code PUBLIC tickloop::tickloop)
tickloop_own_target(plugin-host-code)
foreach(host plugin-host sharing-host)
  add_executable(${host})
  target_link_libraries(${host} PRIVATE plugin-host-code ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(sharing-host PROPERTIES ENABLE_EXPORTS ON)

function(plugin_test name host plugin action expected)
  add_test(NAME Plugin.${name} COMMAND ${host} $<TARGET_FILE:${plugin}> ${action})
  set_tests_properties(Plugin.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
endfunction()

plugin_test(CanBeUnloadedBeforeAThreadThatUsedItEnds plugin-host test-plugin unload "^unloaded\nended\n$")
plugin_test(SaysThatItHasASecondCopy plugin-host test-plugin share "another copy of tickloop")
plugin_test(SharesTheCopyOfAHostThatExportsIt sharing-host open-plugin share "^ran\n$")
