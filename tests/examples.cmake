# Each example runs as a user would run it.

function(example_test name expected)
  add_test(NAME Examples.${name} COMMAND ${ARGN})
  set_tests_properties(Examples.${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${expected}" FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
endfunction()

example_test(Tour "[1-9][0-9]* words in all. 0 of 3 files" example-tour)
example_test(TourNamesAMissingFile "read_file \"nowhere\": No such file" example-tour nowhere)
example_test(Puzzles "\\* promise 1 +promise 1 +timer 2" example-puzzles)
example_test(KvPrintsItsDigestLast "counter = 10.*\ndigest [0-9a-f]+\n$" example-kv --seed 3)
example_test(KvSearchFindsTheNaiveBug "seed 2 failed: a retry was applied twice" example-kv --naive --search 1000)
example_test(KvReplaysTheNaiveBug "applied twice: the counter is 5, not 4" example-kv --naive --seed 2)
example_test(KvPassesAThousandSeeds "^1000 seeds passed" example-kv --search 1000)
example_test(KvRunsOnRealTcp "counter = 10" example-kv --tcp)
example_test(HttpAnswersAndStopsCleanly "200 OK.*200 OK.*Hello from tickloop.*Stopped: nothing was left"
  bash ${CMAKE_CURRENT_SOURCE_DIR}/http_example.sh $<TARGET_FILE:example-http>)
if(TARGET example-lab-queue)
  example_test(LabQueue "10k/s .*deque" example-lab-queue stress --rate 10k --duration 60ms)
  example_test(LabHandler "workload orders, 32 B payload.*100k/s +tickloop" example-lab-handler stress --duration 60ms)
endif()
if(TARGET example-resp)
  add_test(NAME Examples.RespServesRedisClients
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/resp_example.sh $<TARGET_FILE:example-resp>)
  add_test(NAME Examples.RespKeepsEveryAcknowledgedWrite
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/resp_log.sh $<TARGET_FILE:example-resp>)
  add_test(NAME Examples.RespLogsManyLargeValuesAtOnce
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/resp_large_values.sh $<TARGET_FILE:example-resp>)
  set_tests_properties(Examples.RespServesRedisClients Examples.RespKeepsEveryAcknowledgedWrite
    Examples.RespLogsManyLargeValuesAtOnce PROPERTIES
    SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
  if(CMAKE_BUILD_TYPE STREQUAL "Release")
    example_test(RespSimPassesTenThousandSeeds "^10000 seeds passed" example-resp-sim --seeds 10000)
  endif()
  example_test(RespSimRepeatsItself "^40 seeds passed" example-resp-sim --seeds 40 --check-replay --threads 2)
  foreach(bug ack-before-sync no-folder-sync trust-torn-tail)
    add_test(NAME Examples.RespSimFindsAndReplays/${bug}
      COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/resp_sim.sh $<TARGET_FILE:example-resp-sim> ${bug})
  endforeach()
endif()
# Their own parallel_for would give ThreadSanitizer's false reports on oneTBB.
if(NOT CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  example_test(FrameLoop "[1-9][0-9]* assets.* 0 failed.*nothing was left" example-frame-loop)
  example_test(Pipeline "[1-9][0-9]* files hashed in all" example-pipeline)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/broken)
  file(CREATE_LINK nowhere ${CMAKE_CURRENT_BINARY_DIR}/broken/link SYMBOLIC)
  example_test(PipelineStopsAtTheFirstError "and then an error: .*broken/link.: No such file"
    example-pipeline ${CMAKE_CURRENT_BINARY_DIR}/broken)
endif()
