add_library(shmq_snapshot_sample STATIC sample.cpp)
target_include_directories(shmq_snapshot_sample PUBLIC .. ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(shmq_snapshot_sample PUBLIC SHMQ_CMAKE="${CMAKE_COMMAND}"
  SHMQ_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures" SHMQ_DISK_DIR="${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(shmq_snapshot_sample PUBLIC shmq_internal shmq_test_support)
# GCC 12 wrongly reports an overlap in `"literal" + std::string`.
target_compile_options(shmq_snapshot_sample PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

add_executable(shmq_make_fixtures make_fixtures.cpp)
target_link_libraries(shmq_make_fixtures PRIVATE shmq_snapshot_sample)

add_executable(shmq_snapshot_test
  cut_test.cpp files_test.cpp fixtures_test.cpp live_test.cpp round_trip_test.cpp)
target_link_libraries(shmq_snapshot_test PRIVATE shmq_snapshot_sample GTest::gtest_main)
gtest_discover_tests(shmq_snapshot_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 180)
