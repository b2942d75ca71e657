# Each example runs as a user would run it.

function(example_test name expected)
  add_test(NAME Examples.${name} COMMAND ${ARGN})
  set_tests_properties(Examples.${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${expected}" FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")
endfunction()

example_test(Tour "[1-9][0-9]* words in all. 0 of 3 files" example-tour)
example_test(TourNamesAMissingFile "read_file \"nowhere\": No such file" example-tour nowhere)
example_test(Puzzles "\\* promise 1 +promise 1 +timer 2" example-puzzles)
