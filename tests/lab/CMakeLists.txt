tickloop_program(lab-tests lab_test.cpp)
target_include_directories(lab-tests PRIVATE ..)
target_link_libraries(lab-tests PRIVATE lab-presenting GTest::gmock_main)
target_compile_definitions(lab-tests PRIVATE
  SAVED_RESULTS="${CMAKE_CURRENT_SOURCE_DIR}/saved" LAB_PROGRAM="$<TARGET_FILE:tickloop-lab>")
target_compile_options(lab-tests PRIVATE -O0)
add_dependencies(lab-tests tickloop-lab)
gtest_discover_tests(lab-tests DISCOVERY_MODE PRE_TEST)
