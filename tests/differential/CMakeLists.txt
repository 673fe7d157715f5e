find_path(SHMQ_HIREDIS_INCLUDE hiredis/hiredis.h REQUIRED)
find_library(SHMQ_HIREDIS_LIBRARY hiredis REQUIRED)

add_executable(shmq_differential_test differential_test.cpp generator.cpp pubsub_test.cpp)
target_include_directories(shmq_differential_test SYSTEM PRIVATE ${SHMQ_HIREDIS_INCLUDE})
target_link_libraries(shmq_differential_test PRIVATE
  shmq_commands shmq_test_support GTest::gtest_main ${SHMQ_HIREDIS_LIBRARY})
gtest_discover_tests(shmq_differential_test DISCOVERY_MODE PRE_TEST
                     PROPERTIES LABELS soak TIMEOUT 300 COST 20)
