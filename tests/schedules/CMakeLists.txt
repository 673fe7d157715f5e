# The library with a call to the scheduler before each shared access, and without its futex and
# clocks. It is one translation unit, to build quickly. No function is inlined across the original
# files, so that a mutant of one file can take its place at link time.
shmq_add_library(shmq_scheduled STATIC)
get_target_property(sources shmq_scheduled SOURCES)
list(FILTER sources EXCLUDE REGEX "/os/(futex|clock)\\.cpp$")
set_target_properties(shmq_scheduled PROPERTIES SOURCES "${sources}" UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0 POSITION_INDEPENDENT_CODE ON EXPORT_COMPILE_COMMANDS OFF)
target_compile_definitions(shmq_scheduled PUBLIC SHMQ_SCHEDULED)
target_compile_options(shmq_scheduled PUBLIC -O1 PRIVATE -fsemantic-interposition)

add_executable(shmq_schedule_tests
  actor.cpp explore.cpp history.cpp lists_test.cpp protocols_test.cpp scheduler.cpp
  schedules_test.cpp snapshots_test.cpp strings_test.cpp)
target_include_directories(shmq_schedule_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(shmq_schedule_tests
  PRIVATE shmq_scheduled shmq_test_support GTest::gtest_main)
# The scheduler follows the library's mappings. Lazy binding would be repeated in every run.
target_link_options(shmq_schedule_tests PRIVATE LINKER:--wrap=mmap,--wrap=munmap,-z,now)
gtest_discover_tests(shmq_schedule_tests DISCOVERY_MODE PRE_TEST
                     PROPERTIES LABELS soak TIMEOUT 900)
