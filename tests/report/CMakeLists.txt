# Never run as a test of its own: report_test.sh has it skip in each way that GoogleTest can.
add_executable(shmq_skipping_tests skipping_tests.cpp)
target_link_libraries(shmq_skipping_tests PRIVATE GTest::gtest_main)

# An older checkout may have left this, with a call of a script that has gone.
file(REMOVE ${PROJECT_BINARY_DIR}/CTestCustom.cmake)

set(pytest)
if(SHMQ_PYTHON_PACKAGE)
  set(pytest ${Python_EXECUTABLE})
endif()
add_test(NAME report.finds_skips_and_failures COMMAND bash
         ${CMAKE_CURRENT_SOURCE_DIR}/report_test.sh $<TARGET_FILE:shmq_skipping_tests> ${pytest})
set_tests_properties(report.finds_skips_and_failures PROPERTIES TIMEOUT 120 LABELS check)
