# Tells mutate.sh how to compile a file as `library` does, and how to link `checks` again.
function(shmq_describe_checks name checks library whole_folders)
  set(of_library "TARGET_PROPERTY:${library}")
  file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${name}.sh CONTENT "\
compiler=('${CMAKE_CXX_COMPILER}' ${CMAKE_CXX_FLAGS} -std=c++20 -O1 -fPIC -pthread)
compile_options=('$<JOIN:$<${of_library},COMPILE_OPTIONS>,' '>'
  '-I$<JOIN:$<${of_library},INCLUDE_DIRECTORIES>,' '-I>' ${ARGN})
link_options=('$<JOIN:$<TARGET_PROPERTY:${checks},LINK_OPTIONS>,' '>' ${CMAKE_EXE_LINKER_FLAGS})
link_inputs=(${scenario} '$<TARGET_OBJECTS:shmq_test_support>'
  '$<JOIN:$<TARGET_OBJECTS:${checks}>,' '>' ${samples}
  '$<TARGET_LINKER_FILE:${library}>' '-Wl,-rpath,$<TARGET_FILE_DIR:${library}>'
  '$<TARGET_LINKER_FILE:GTest::gtest_main>' '$<TARGET_LINKER_FILE:GTest::gtest>' -ldl)
unbroken='$<TARGET_FILE:${checks}>'
whole_folders=${whole_folders}
")
  set(mutate ${CMAKE_CURRENT_SOURCE_DIR}/mutate.sh ${CMAKE_CURRENT_BINARY_DIR}/${name}.sh
      ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
  add_test(NAME mutants.${name} COMMAND ${mutate})
  set_tests_properties(mutants.${name} PROPERTIES LABELS check TIMEOUT 1800 SKIP_RETURN_CODE 77
                       COST 50)
  add_test(NAME mutants.${name}_still_apply COMMAND env SHMQ_MUTANTS=none ${mutate})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  shmq_describe_checks(schedules shmq_schedule_tests shmq_scheduled 0 -DSHMQ_SCHEDULED)
  set(scenario "'$<TARGET_OBJECTS:shmq_scenario>'")
  set(samples "'$<JOIN:$<TARGET_OBJECTS:shmq_snapshot_sample>,' '>'")  # For the test of upgrades.
  shmq_describe_checks(faults shmq_fault_tests shmq 1)
endif()
