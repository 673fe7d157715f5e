add_executable(shmq_inspect_test command_test.cpp health_test.cpp observer_test.cpp refusal_test.cpp
  repair_test.cpp ../cli/child.cpp)
add_dependencies(shmq_inspect_test shmq_cli)
target_compile_definitions(shmq_inspect_test PRIVATE SHMQ_CLI_DIR="$<TARGET_FILE_DIR:shmq_cli>"
  SHMQ_COMPLETION="${PROJECT_SOURCE_DIR}/tools/cli/shmq.bash"
  SHMQ_DISK_DIR="${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(shmq_inspect_test PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(shmq_inspect_test PRIVATE
  shmq::shmq shmq_test_support shmq_test_volume GTest::gmock GTest::gtest_main)
gtest_discover_tests(shmq_inspect_test PROPERTIES TIMEOUT 300)
