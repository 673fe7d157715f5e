find_package(GTest REQUIRED)

add_executable(demo_evidence_test evidence_test.cpp)
target_link_libraries(demo_evidence_test PRIVATE shmq_demo_evidence GTest::gtest_main)
add_test(NAME demo.evidence COMMAND demo_evidence_test)

foreach(ending complete interrupted child_dies)
  add_test(NAME demo.${ending}
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run_demo.sh $<TARGET_FILE:shmq_demo> ${ending})
  set_tests_properties(demo.${ending} PROPERTIES TIMEOUT 180)
endforeach()
