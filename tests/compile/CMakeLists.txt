set(check ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only
  -I${PROJECT_SOURCE_DIR}/runtime/include -I${PROJECT_SOURCE_DIR}/io/include)

add_test(NAME Compiler.GivesOneShortErrorForARaceOfTwoTypes COMMAND sh -c
  "\"$@\" 2>&1 | awk '/error.*use with_timeout/ {ours++} / error: / {all++} END {exit !(ours == 1 && all == 1 && NR < 14)}'"
  sh ${check} -DMIXED ${CMAKE_CURRENT_SOURCE_DIR}/mixed_race.cpp)

add_test(NAME Compiler.GivesOneShortErrorForAnErrorHandlerOfTheWrongType COMMAND sh -c
  "\"$@\" 2>&1 | awk '/error.*an error handler must return/ {ours++} / error: / {all++} END {exit !(ours == 1 && all == 1 && NR < 20)}'"
  sh ${check} -DWRONG ${CMAKE_CURRENT_SOURCE_DIR}/wrong_handler.cpp)

add_test(NAME Compiler.GivesOneErrorWithoutExceptions COMMAND sh -c
  "\"$@\" 2>&1 | awk '/error: .*without -fno-exceptions/ {ours++} / error: / {all++} END {exit !(ours == 1 && all == 1)}'"
  sh ${check} -fno-exceptions -x c++ ${PROJECT_SOURCE_DIR}/io/include/tickloop/tickloop.hpp)

add_test(NAME Compiler.WarnsOfAForgottenAwait COMMAND sh -c "\"$@\" 2>&1 | grep -c 'warning: ignoring return value'"
  sh ${check} -DFORGET -DTICKLOOP_ALLOW_GCC12 ${CMAKE_CURRENT_SOURCE_DIR}/forgotten_await.cpp)
set_tests_properties(Compiler.WarnsOfAForgottenAwait PROPERTIES PASS_REGULAR_EXPRESSION "^12\n")

# Names one field of each option struct in the public headers, as a user would, and leaves out the rest.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*/include/tickloop/*.hpp)
set(uses "")
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
  string(REPLACE ";" "," text "${text}")
  string(REGEX MATCHALL "\nstruct [A-Za-z]+(Options|Limits) {[^,={]+" structs "${text}")
  list(TRANSFORM structs REPLACE "^\nstruct ([A-Za-z]+) .*[ ]([a-z_]+) ?$" "use(\\1{.\\2 = \\1().\\2})")
  list(APPEND uses ${structs})
endforeach()
list(JOIN uses ",\n" uses)
file(CONFIGURE OUTPUT options.cpp CONTENT "#include <tickloop/tickloop.hpp>
using namespace tickloop;
void use(const auto&) {}
void use_all() {\n@uses@;\n}\n" @ONLY)
add_test(NAME Compiler.HasNoWarningForHeadersOrOptions
  COMMAND ${check} -Wall -Wextra -Wpedantic -Werror ${CMAKE_CURRENT_BINARY_DIR}/options.cpp)

# What must not compile on GCC 12, and must on every other compiler.
set(compile ${check} ${CMAKE_CURRENT_SOURCE_DIR}/temporary_in_await.cpp)

add_library(temporary-in-await OBJECT temporary_in_await.cpp mixed_race.cpp forgotten_await.cpp
  wrong_handler.cpp)
target_link_libraries(temporary-in-await PRIVATE tickloop::tickloop)
target_compile_definitions(temporary-in-await PRIVATE TICKLOOP_ALLOW_GCC12)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_test(NAME Gcc12.RefusesEachTemporaryInAnAwait COMMAND sh -c
    "\"$@\" -DTICKLOOP_ALLOW_GCC12 -DUNNAMED 2>&1 | grep -cE 'error: .*(Name the promise first|array used as init)'" sh ${compile})
  set_tests_properties(Gcc12.RefusesEachTemporaryInAnAwait PROPERTIES PASS_REGULAR_EXPRESSION "^11\n")
  add_test(NAME Gcc12.RefusesAnAwaitUnlessAllowed COMMAND ${compile})
  set_tests_properties(Gcc12.RefusesAnAwaitUnlessAllowed PROPERTIES
    PASS_REGULAR_EXPRESSION "error: [^\n]*GCC 13 or Clang 19[^\n]*TICKLOOP_ALLOW_GCC12")
else()
  add_test(NAME Compiler.TakesATemporaryInAnAwait COMMAND ${compile} -DUNNAMED)
endif()
