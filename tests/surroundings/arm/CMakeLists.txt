# The library's tests as a project of their own, for cross-compiling. It builds GoogleTest from
# source and needs no other library for the target.
cmake_minimum_required(VERSION 3.22)
project(shmq_cross_tests LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(SHMQ_GTEST_SOURCES /usr/src/googletest/googletest CACHE PATH "GoogleTest's src/ and include/")
get_filename_component(root ../../.. ABSOLUTE)

add_subdirectory(${root} shmq)
set_target_properties(shmq PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

file(GLOB sources CONFIGURE_DEPENDS ${root}/tests/library/*.cpp ${root}/tests/support/*.cpp)
add_executable(shmq_library_tests ${sources}
  ${SHMQ_GTEST_SOURCES}/src/gtest-all.cc ${SHMQ_GTEST_SOURCES}/src/gtest_main.cc)
target_include_directories(shmq_library_tests PRIVATE
  ${root}/tests ${root}/src ${SHMQ_GTEST_SOURCES} ${SHMQ_GTEST_SOURCES}/include)
target_link_libraries(shmq_library_tests PRIVATE shmq)
# The library is what is tested; optimising these would triple the time to compile them.
target_compile_options(shmq_library_tests PRIVATE -Og)

# A process for each test, since qemu never frees its record of a page that was once mapped.
enable_testing()
include(GoogleTest)
gtest_discover_tests(shmq_library_tests DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
