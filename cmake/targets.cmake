# How the project's own targets are built. Nothing here reaches a target of a parent project.

function(tickloop_own_target target)
  target_compile_definitions(${target} PRIVATE TICKLOOP_ALLOW_GCC12)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wconversion -Wno-missing-field-initializers
    # ThreadSanitizer ignores fences. Ours order only wake-ups; data goes by release and acquire.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>
    # GCC 12 sees an overlap and an overflow in "text" + std::string that cannot be there.
    "$<$<AND:$<CXX_COMPILER_ID:GNU>,$<VERSION_LESS:$<CXX_COMPILER_VERSION>,13>>:-Wno-array-bounds;-Wno-restrict;-Wno-stringop-overflow>"
    # In a unity build GCC takes every source file for a header.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
    $<$<BOOL:${TICKLOOP_WERROR}>:-Werror>)
endfunction()

# tickloop_library(TARGET NAME SOURCES...) makes a library that users link as tickloop::NAME.
function(tickloop_library target name)
  add_library(${target} ${ARGN})
  add_library(tickloop::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    POSITION_INDEPENDENT_CODE ON
    VERSION ${PROJECT_VERSION}
    # Inline code knows the layout of the queues, which a minor release may change.
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH "$ORIGIN")
  target_compile_features(${target} PUBLIC cxx_std_20)
  # Sections let a program that links with --gc-sections drop single functions.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -ffunction-sections -fdata-sections)
  if(BUILD_SHARED_LIBS)
    set(exports ${PROJECT_BINARY_DIR}/exports.map)
    set_target_properties(${target} PROPERTIES VISIBILITY_INLINES_HIDDEN ON LINK_DEPENDS ${exports})
    target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  endif()
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE src)
  tickloop_own_target(${target})
endfunction()

# Most of the time of a small source file would go to reading the standard headers, and `header`.
function(tickloop_precompile target header)
  target_precompile_headers(${target} PRIVATE
    <filesystem> <map> <mutex> <ranges> <thread> <unordered_map> ${header})
endfunction()

# For files that most programs link, and whose speed does not matter or is the kernel's.
function(tickloop_optimise_for_size)
  set_source_files_properties(${ARGN} PROPERTIES
    COMPILE_OPTIONS $<$<CONFIG:Release>:-Os> SKIP_PRECOMPILE_HEADERS ON)
endfunction()

function(tickloop_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE tickloop::tickloop)
  tickloop_own_target(${target})
endfunction()

# Gives a program the folder CERTIFICATES, which tests/web/make_certificates fills.
function(tickloop_add_certificates target)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}-certificates)
  set(script ${PROJECT_SOURCE_DIR}/tests/web/make_certificates)
  add_custom_command(OUTPUT ${folder}/server.pem COMMAND ${script} ${folder} DEPENDS ${script})
  target_sources(${target} PRIVATE ${folder}/server.pem)
  target_compile_definitions(${target} PRIVATE CERTIFICATES="${folder}/")
endfunction()
