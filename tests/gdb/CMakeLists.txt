find_program(GDB_PROGRAM gdb)
if(NOT GDB_PROGRAM)
  return()
endif()
tickloop_program(waiting-program main.cpp)
add_test(NAME Gdb.PrintsTheAwaitTreeOfAProcessAndOfItsCoreFile
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check $<TARGET_FILE:waiting-program> ${PROJECT_SOURCE_DIR}/runtime/tickloop-gdb.py)
