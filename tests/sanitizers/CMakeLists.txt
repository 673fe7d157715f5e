# Builds of the library with sanitizers, and the tests of tests/library that run on them.

# Defines the library shmq_NAME, and shmq_NAME_tests from the further arguments.
function(shmq_add_sanitized name sanitizers)
  shmq_add_library(shmq_${name} STATIC)
  set_target_properties(shmq_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(shmq_${name} PUBLIC -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all
                         PRIVATE -Og)
  target_link_options(shmq_${name} PUBLIC -fsanitize=${sanitizers})
  # Forced inlining would have each hot path instrumented again at each of its calls.
  target_compile_definitions(shmq_${name} PUBLIC always_inline=unused)

  # The support code is compiled again. Its usual object would bring along copies of the standard
  # library's inline functions that the sanitizer cannot see into.
  add_executable(shmq_${name}_tests ../support/support.cpp ${ARGN})
  target_include_directories(shmq_${name}_tests PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(shmq_${name}_tests PRIVATE shmq_${name} GTest::gtest_main)
endfunction()

set_source_files_properties(../support/support.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB sources CONFIGURE_DEPENDS ../library/*.cpp)
shmq_add_sanitized(asan address,undefined ${sources})
set(unfit
  # A thousand processes, each with its shadow memory, could use up the machine's.
  LimitTest.OverAThousandProcessesAreAttachedAndAsleepAtOnce
  # It allows no descriptor, and without one for a pipe UBSan takes every vtable for invalid.
  RoomTest.ASegmentThatCouldNotBeFreedIsNotReusedWithItsOldDeliveryStates)
list(JOIN unfit : unfit)
gtest_discover_tests(shmq_asan_tests DISCOVERY_MODE PRE_TEST TEST_PREFIX asan. TEST_FILTER -${unfit}
  PROPERTIES TIMEOUT 300 ENVIRONMENT UBSAN_OPTIONS=print_stacktrace=1)

# ThreadSanitizer sees only one process, and takes two mappings of a file for different memory. So
# it gets the tests in which threads share one Store.
shmq_add_sanitized(tsan thread
  ../library/concurrency_test.cpp ../library/listener_test.cpp ../library/wait_test.cpp)
target_compile_options(shmq_tsan_tests PRIVATE -Og)
add_test(NAME tsan.threads
         COMMAND shmq_tsan_tests --gtest_filter=*Threads*:*StopToken*:ListenerTest.*)
set_tests_properties(tsan.threads PROPERTIES TIMEOUT 300
                     FAIL_REGULAR_EXPRESSION "Running 0 tests")
