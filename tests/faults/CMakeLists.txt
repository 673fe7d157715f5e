file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shmq_fault_tests ${sources})
target_include_directories(shmq_fault_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(shmq_fault_tests
  PRIVATE shmq_internal shmq_test_support GTest::gtest_main ${CMAKE_DL_LIBS})
# A traced operation must take the same path every time: no lazy binding, and scripted clocks.
target_link_options(shmq_fault_tests PRIVATE LINKER:-z,now LINKER:--wrap=clock_gettime)

set(tally ${CMAKE_CURRENT_BINARY_DIR}/tally.txt)
gtest_discover_tests(shmq_fault_tests DISCOVERY_MODE PRE_TEST
  PROPERTIES LABELS soak TIMEOUT 3600 ENVIRONMENT SHMQ_TALLY=${tally})
# Each test is a process of its own, so the totals are added up when ctest has finished.
file(WRITE ${PROJECT_BINARY_DIR}/CTestCustom.cmake
  "set(CTEST_CUSTOM_POST_TEST [[sh \"${CMAKE_CURRENT_SOURCE_DIR}/tally.sh\" \"${tally}\"]])\n")

# Its scenarios are tried at every instruction, most of which would otherwise be the test's own.
set_source_files_properties(hot_paths_test.cpp PROPERTIES COMPILE_OPTIONS -O2)
