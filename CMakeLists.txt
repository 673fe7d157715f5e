cmake_minimum_required(VERSION 3.22)
project(shmq VERSION 0.3.0 LANGUAGES CXX
        DESCRIPTION "Streams and consumer groups in shared memory, with no server")

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and benchmarks" ON)
else()
  # Not in the cache, where it would turn off the enclosing project's tests too.
  set(BUILD_TESTING OFF)
endif()
option(SHMQ_TOOLS "Build the shmq command and the demo" ${PROJECT_IS_TOP_LEVEL})
option(SHMQ_PYTHON_PACKAGE "Build the Python package" OFF)
option(SHMQ_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion
                    $<$<BOOL:${SHMQ_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # It wrongly reports an overlap in `"literal" + std::string`.
  add_compile_options(-Wno-restrict)
endif()

include(GNUInstallDirs)
add_subdirectory(src)

if(SHMQ_PYTHON_PACKAGE)
  add_subdirectory(python)
endif()
if(SHMQ_TOOLS)
  add_subdirectory(tools)
endif()
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  include(cmake/tiers.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/debian.cmake)
endif()

include(cmake/unity.cmake)
if(SHMQ_UNITY)
  shmq_unite(${PROJECT_SOURCE_DIR})
endif()
