file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md
     ${PROJECT_SOURCE_DIR}/docs/internals/*.md)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

add_custom_command(OUTPUT from_docs.cpp
  COMMAND bash ${here}/gather_cpp.sh ${PROJECT_SOURCE_DIR} from_docs.cpp
  DEPENDS ${pages} gather_cpp.sh blocks.sh exceptions.sh VERBATIM)
add_executable(shmq_from_docs ${CMAKE_CURRENT_BINARY_DIR}/from_docs.cpp)
target_include_directories(shmq_from_docs PRIVATE .)
target_link_libraries(shmq_from_docs PRIVATE shmq::shmq)
# A fragment may declare a name that the prelude has too, and leave out a callback's body.
target_compile_options(shmq_from_docs PRIVATE -Wno-shadow -Wno-unused-parameter)
set_target_properties(shmq_from_docs PROPERTIES UNITY_BUILD OFF)

add_test(NAME docs.code COMMAND bash ${here}/run_blocks.sh ${PROJECT_SOURCE_DIR}
         $<TARGET_FILE:shmq_cli> $<TARGET_FILE:shmq_from_docs>)
add_test(NAME docs.links COMMAND bash ${here}/check_links.sh ${PROJECT_SOURCE_DIR})
foreach(part alerts unit)
  add_test(NAME docs.${part} COMMAND bash ${here}/check_operating.sh ${PROJECT_SOURCE_DIR}
           $<TARGET_FILE:shmq_cli> ${part})
  set_tests_properties(docs.${part} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
set_tests_properties(docs.code docs.links docs.alerts docs.unit PROPERTIES TIMEOUT 180)
