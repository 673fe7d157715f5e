foreach(part rush unpaid)
  add_test(NAME flash_sale.${part} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/flash_sale.sh
           $<TARGET_FILE:shmq_flash_sale> $<TARGET_FILE:shmq_cli> ${part})
  set_tests_properties(flash_sale.${part} PROPERTIES TIMEOUT 300)
endforeach()
