add_executable(shmq_cli_test behaviours_test.cpp child.cpp commands_test.cpp front_end_test.cpp
               input_test.cpp lists_test.cpp work_test.cpp)
add_dependencies(shmq_cli_test shmq_cli)
target_compile_definitions(shmq_cli_test PRIVATE SHMQ_CLI_DIR="$<TARGET_FILE_DIR:shmq_cli>")
target_include_directories(shmq_cli_test PRIVATE ..)
target_link_libraries(shmq_cli_test PRIVATE shmq_commands GTest::gtest_main)
gtest_discover_tests(shmq_cli_test PROPERTIES TIMEOUT 120)
