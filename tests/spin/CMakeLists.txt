foreach(model append delivery recycling wake)
  add_test(NAME spin.${model} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/verify.sh ${model}.pml)
  set_tests_properties(spin.${model} PROPERTIES LABELS soak TIMEOUT 600 SKIP_RETURN_CODE 77)
endforeach()
