cmake_minimum_required(VERSION 3.22)
project(shmq VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Streams and consumer groups in shared memory, with no server")

option(BUILD_TESTING "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(SHMQ_TOOLS "Build the shmq command and the demo" ${PROJECT_IS_TOP_LEVEL})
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

if(SHMQ_TOOLS)
  add_subdirectory(tools)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

include(cmake/unity.cmake)
if(SHMQ_UNITY)
  shmq_unite(${PROJECT_SOURCE_DIR})
endif()
