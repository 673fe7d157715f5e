add_library(shmq_test_volume OBJECT volume.cpp)
target_link_libraries(shmq_test_volume PUBLIC shmq_test_support)

add_library(shmq_test_plugin MODULE plugin.cpp)
target_link_libraries(shmq_test_plugin PRIVATE shmq_internal)
add_test(NAME plugin.exports COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/exports.sh
         $<IF:$<BOOL:${BUILD_SHARED_LIBS}>,$<TARGET_FILE:shmq>,$<TARGET_FILE:shmq_test_plugin>>)

add_executable(shmq_surroundings_tests descriptors_test.cpp disturbance_test.cpp history_test.cpp
  host_test.cpp
  isolation_test.cpp plugins_test.cpp process_test.cpp volumes_test.cpp)
add_dependencies(shmq_surroundings_tests shmq_test_plugin)
target_compile_definitions(shmq_surroundings_tests PRIVATE
  SHMQ_PLUGIN="$<TARGET_FILE:shmq_test_plugin>")
target_include_directories(shmq_surroundings_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(shmq_surroundings_tests PRIVATE
  shmq_internal shmq_test_support shmq_test_volume GTest::gtest_main ${CMAKE_DL_LIBS})
if(TARGET shmq_demo)
  add_dependencies(shmq_surroundings_tests shmq_demo)
  target_compile_definitions(shmq_surroundings_tests PRIVATE SHMQ_DEMO="$<TARGET_FILE:shmq_demo>")
endif()
gtest_discover_tests(shmq_surroundings_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES LABELS soak TIMEOUT 180)

# The storms and the demo on each file system that users have, besides their usual run on tmpfs.
add_executable(shmq_on_volume on_volume.cpp)
target_link_libraries(shmq_on_volume PRIVATE shmq shmq_test_support shmq_test_volume)
foreach(type ext4 xfs overlay)
  add_test(NAME storm.${type}
           COMMAND shmq_on_volume ${type} $<TARGET_FILE:shmq_fault_tests> --gtest_filter=Storm.*)
  set_tests_properties(storm.${type} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 LABELS check
                       COST 20 ENVIRONMENT SHMQ_FAULTS=750)
  if(TARGET shmq_demo)
    add_test(NAME demo.${type} COMMAND shmq_on_volume ${type} $<TARGET_FILE:shmq_demo> 2000)
    set_tests_properties(demo.${type} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
  endif()
endforeach()
