# Names no build of the library, so that tests can link it with any.
add_library(shmq_test_support OBJECT support.cpp)
target_include_directories(shmq_test_support PUBLIC .. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(shmq_test_support PUBLIC GTest::gtest)
# Making and checking payloads is much of many tests' time.
target_compile_options(shmq_test_support PRIVATE -O2)
