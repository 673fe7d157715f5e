find_library(SHMQ_EDIT_LIBRARY edit REQUIRED)

add_executable(shmq_cli bridge.cpp dead.cpp help.cpp line_mode.cpp listening.cpp main.cpp
               program.cpp prompt.cpp serve.cpp snapshot.cpp work.cpp)
target_link_libraries(shmq_cli PRIVATE
  shmq_bridge shmq_console shmq_gateway shmq_inspect ${SHMQ_EDIT_LIBRARY})
set_target_properties(shmq_cli PROPERTIES OUTPUT_NAME shmq)

if(BUILD_SHARED_LIBS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(shmq_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()
install(TARGETS shmq_cli)
install(FILES shmq.bash RENAME shmq
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
