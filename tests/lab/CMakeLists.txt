tickloop_program(users-lab users_lab.cpp)
target_link_libraries(users-lab PRIVATE tickloop::lab)
target_compile_options(users-lab PRIVATE -O0)

tickloop_program(lab-tests command_test.cpp method_test.cpp results_test.cpp)
set_target_properties(lab-tests PROPERTIES UNITY_BUILD ON)
target_include_directories(lab-tests PRIVATE ..)
target_link_libraries(lab-tests PRIVATE tickloop::lab peers GTest::gmock_main)
target_compile_definitions(lab-tests PRIVATE SAVED_RESULTS="${CMAKE_CURRENT_SOURCE_DIR}/saved"
  LAB_PROGRAM="$<TARGET_FILE:tickloop-lab>" USERS_LAB_PROGRAM="$<TARGET_FILE:users-lab>")
target_compile_options(lab-tests PRIVATE -O0)
add_dependencies(lab-tests tickloop-lab users-lab)
gtest_discover_tests(lab-tests DISCOVERY_MODE PRE_TEST)
