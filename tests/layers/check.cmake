# Fails if a file of the two libraries includes one of a later layer.
# Usage: cmake -DROOT=PROJECT_FOLDER -P check.cmake
cmake_minimum_required(VERSION 3.25)

# A layer is a folder of src/ and of include/tickloop/detail/, and the public headers after its name.
set(runtime_layers
  "base callbacks copyable_value options random running site source time version"
  "promise awaits combinators foreign_rejection local promise settled"
  "inbox sender"
  timers
  polling
  core
  "sources watch"
  waiting
  schedule
  "monitor histogram monitor stacks"
  "dom events mutation_observer"
  "sync async_generator channel readiness remote_resolver scope semaphore sleep timeout"
  port
  "loop loop runtime seeds"
  stacks)
set(io_layers
  "pool tbb worker_pool"
  "network bytes datagram network stream transport"
  "http http"
  "tls tls"
  pipes
  "files file file_system path_watch"
  "io io"
  "system cores process signals standard_streams tcp_network"
  "simulated faults host latency simulated_network"
  fetch
  "asio asio"
  "all tickloop")

set(rank 0)
foreach(library runtime io)
  foreach(layer IN LISTS ${library}_layers)
    math(EXPR rank "${rank} + 1")
    string(REPLACE " " ";" names ${layer})
    list(POP_FRONT names folder)
    set(rank_of_${folder} ${rank})
    set(library_of_${folder} ${library})
    foreach(name IN LISTS names)
      set(folder_of_${name} ${folder})
    endforeach()
  endforeach()
endforeach()

# `name` is a path as an #include spells it.
function(layer_of name result)
  if(name MATCHES "^tickloop/([a-z_]+)\\.hpp$")
    set(folder ${folder_of_${CMAKE_MATCH_1}})
  elseif(name MATCHES "^(tickloop/detail/)?([a-z]+)/")
    set(folder ${CMAKE_MATCH_2})
  endif()
  if(NOT DEFINED rank_of_${folder})
    message(FATAL_ERROR "${name} is in no layer")
  endif()
  set(${result} ${folder} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/runtime/*pp ${ROOT}/io/*pp)
if(NOT files)
  message(FATAL_ERROR "there are no sources in ${ROOT}")
endif()
foreach(file IN LISTS files)
  string(REGEX REPLACE "^[a-z]+/(src|include)/" "" name ${file})
  layer_of(${name} from)
  file(STRINGS ${ROOT}/${file} lines REGEX "^#include (\"|<tickloop/)")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "^#include .([^\">]*).*" "\\1" included "${line}")
    layer_of(${included} to)
    if(rank_of_${to} GREATER rank_of_${from})
      message(SEND_ERROR "${file} includes a later layer: ${included}")
    elseif(NOT included MATCHES "^tickloop/")
      if(name MATCHES "^tickloop/")
        message(SEND_ERROR "${file} includes what is not installed: ${included}")
      elseif(NOT library_of_${to} STREQUAL library_of_${from} AND NOT to MATCHES "^(base|promise|port)$")
        message(SEND_ERROR "${file} goes around the port: ${included}")
      endif()
    endif()
  endforeach()
endforeach()
