if(BUILD_SHARED_LIBS OR CMAKE_UNITY_BUILD OR NOT CMAKE_BUILD_TYPE STREQUAL "Release")
  return()
endif()

set(check ${CMAKE_CURRENT_SOURCE_DIR}/check)
set(unused "Monitor|Probe|EventTarget|MutationObserver|Simulated(Network|Http)|Host::|Volume|TcpNetwork|tickloop::Listener|start_process| U (socket|connect|getaddrinfo|posix_spawn|sigaction)")

tickloop_program(one-task main.cpp)
add_test(NAME Size.OneTaskLinksOnlyTheLoop COMMAND ${check} $<TARGET_FILE:one-task> 400 "${unused}|Stream|IoCore")

tickloop_program(one-read main.cpp)
target_compile_definitions(one-read PRIVATE WITH_IO)
add_test(NAME Size.OneReadLinksOnlyThePoolAndFiles COMMAND ${check} $<TARGET_FILE:one-read> 1200 "${unused}")
