foreach(part rush unpaid chaos)
  add_test(NAME flash_sale.${part} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/flash_sale.sh
           $<TARGET_FILE:shmq_flash_sale> $<TARGET_FILE:shmq_cli> ${part})
  set_tests_properties(flash_sale.${part} PROPERTIES TIMEOUT 300)
endforeach()

add_test(NAME examples.jobs COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/jobs.sh
         $<TARGET_FILE:shmq_job_queue> $<TARGET_FILE:shmq_ordered_workers>
         $<TARGET_FILE:shmq_request_reply>)
set_tests_properties(examples.jobs PROPERTIES TIMEOUT 120)

add_test(NAME examples.c COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/mailer.sh $<TARGET_FILE:shmq_mailer>)
set_tests_properties(examples.c PROPERTIES TIMEOUT 120)
