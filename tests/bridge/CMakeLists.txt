add_executable(shmq_bridge_test bridge_test.cpp pull_test.cpp push_test.cpp tls_test.cpp)
add_dependencies(shmq_bridge_test shmq_cli)
target_compile_definitions(shmq_bridge_test PRIVATE SHMQ_CLI="$<TARGET_FILE:shmq_cli>")
target_link_libraries(shmq_bridge_test PRIVATE shmq_bridge shmq_test_support shmq_test_volume
                      GTest::gtest_main)
gtest_discover_tests(shmq_bridge_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS soak TIMEOUT 300)
