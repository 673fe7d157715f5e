file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(shmq_library_tests ${sources})
target_link_libraries(shmq_library_tests PRIVATE shmq shmq_test_support GTest::gtest_main)
gtest_discover_tests(shmq_library_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 180)
