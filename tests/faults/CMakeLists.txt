# Unoptimised, the accounting after each fault would take half of a trial's time. This object is
# linked first, so its copies of the World's functions serve every scenario.
add_library(shmq_scenario OBJECT scenario.cpp)
target_include_directories(shmq_scenario PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(shmq_scenario PUBLIC shmq_test_support)
target_compile_options(shmq_scenario PRIVATE -O2)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/scenario\\.cpp$")
add_executable(shmq_fault_tests ${sources})
target_link_libraries(shmq_fault_tests
  PRIVATE shmq_scenario shmq_internal shmq_test_support GTest::gtest_main ${CMAKE_DL_LIBS})
# A traced operation must take the same path every time: no lazy binding, and scripted clocks.
target_link_options(shmq_fault_tests PRIVATE LINKER:-z,now LINKER:--wrap=clock_gettime)

# This file's scenarios are tried at every instruction, most of which would otherwise be the test's
# own. Being exhaustive, they belong to `tools/dev check`.
set_source_files_properties(hot_paths_test.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS hot_paths_test.cpp)
file(STRINGS hot_paths_test.cpp hot_paths REGEX "^TEST\\(")
list(TRANSFORM hot_paths REPLACE "^TEST\\((.+), ([A-Za-z0-9]+)\\).*" "\\1.\\2")
list(JOIN hot_paths : hot_paths)

gtest_discover_tests(shmq_fault_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -${hot_paths}
  PROPERTIES LABELS soak TIMEOUT 3600)
gtest_discover_tests(shmq_fault_tests DISCOVERY_MODE PRE_TEST TEST_FILTER ${hot_paths}
  PROPERTIES LABELS check_and_soak TIMEOUT 3600 COST 10)
