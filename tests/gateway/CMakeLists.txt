add_executable(shmq_gateway_test
  admission_test.cpp blocking_test.cpp clients_test.cpp disk_test.cpp fixture.cpp protocol_test.cpp
  pubsub_test.cpp safety_test.cpp shared_sync_test.cpp tls_test.cpp undelivered_test.cpp
  ../durability/disk.cpp)
add_dependencies(shmq_gateway_test shmq_cli)
target_compile_definitions(shmq_gateway_test PRIVATE
  SHMQ_CLI="$<TARGET_FILE:shmq_cli>" SHMQ_CLIENT_SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}/clients"
  SHMQ_DISK_DIR="${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(shmq_gateway_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(shmq_gateway_test PRIVATE
  shmq_gateway shmq_tls shmq_test_support GTest::gtest_main)
target_link_options(shmq_gateway_test PRIVATE
  LINKER:--wrap=fstatfs LINKER:--wrap=fdatasync LINKER:--wrap=fsync LINKER:--wrap=msync)
gtest_discover_tests(shmq_gateway_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 180)
