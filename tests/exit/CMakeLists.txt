tickloop_program(exit-without-pie main.cpp)
set_target_properties(exit-without-pie PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(exit-without-pie PRIVATE -fno-pie)
target_link_options(exit-without-pie PRIVATE -no-pie)
add_test(NAME Exit.FromACallbackInAProgramWithoutPie COMMAND
  bash -c "printed=$($<TARGET_FILE:exit-without-pie>) && [[ $printed == 'hello, bye' ]]")
