add_executable(shmq_bridge_test bridge_test.cpp)
add_dependencies(shmq_bridge_test shmq_cli)
target_compile_definitions(shmq_bridge_test PRIVATE SHMQ_CLI="$<TARGET_FILE:shmq_cli>")
target_link_libraries(shmq_bridge_test PRIVATE shmq_bridge shmq_test_support GTest::gtest_main)
# GCC 12 wrongly reports an overlap in `"literal" + std::string`.
target_compile_options(shmq_bridge_test PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
gtest_discover_tests(shmq_bridge_test DISCOVERY_MODE PRE_TEST PROPERTIES LABELS soak TIMEOUT 300)
