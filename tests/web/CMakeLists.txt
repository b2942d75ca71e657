find_package(OpenSSL 3 REQUIRED)
tickloop_program(web-tests connections_test.cpp fetch_test.cpp programs_test.cpp resumption_test.cpp tls_test.cpp)
tickloop_add_certificates(web-tests)
target_include_directories(web-tests PRIVATE .. ${PROJECT_SOURCE_DIR}/runtime/src)
target_link_libraries(web-tests PRIVATE tickloop::tls tickloop::fetch OpenSSL::SSL GTest::gmock_main ${CMAKE_DL_LIBS})
target_compile_definitions(web-tests PRIVATE EXAMPLE_FETCH="$<TARGET_FILE:example-fetch>")
target_compile_options(web-tests PRIVATE -O0)
set_target_properties(web-tests PROPERTIES UNITY_BUILD ON)
add_dependencies(web-tests example-fetch)
add_test(NAME Examples.GatewayServesFilesAndProxies COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/../gateway_example.sh
  $<TARGET_FILE:example-gateway> ${CMAKE_CURRENT_BINARY_DIR}/web-tests-certificates)
set_tests_properties(Examples.GatewayServesFilesAndProxies PROPERTIES
  SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
if(TARGET example-web)
  add_test(NAME Examples.WebServesCurlAndWebSockets COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/../web_example.sh
    $<TARGET_FILE:example-web> ${CMAKE_CURRENT_BINARY_DIR}/web-tests-certificates)
  set_tests_properties(Examples.WebServesCurlAndWebSockets PROPERTIES
    SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
endif()
gtest_discover_tests(web-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
