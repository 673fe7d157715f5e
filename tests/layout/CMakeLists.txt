add_test(NAME layout.sources COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_SOURCE_DIR})
add_test(NAME layout.check_finds_faults COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_test.sh)
