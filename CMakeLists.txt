cmake_minimum_required(VERSION 3.22)
project(stoker VERSION 0.1.0 LANGUAGES CXX)

option(STOKER_TESTS "Build the unit tests and the fake NVIDIA libraries" ON)
set(STOKER_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

if(STOKER_TESTS)
  enable_testing()
  add_subdirectory(tests/fakes)
endif()
add_subdirectory(shim)
add_subdirectory(src)
