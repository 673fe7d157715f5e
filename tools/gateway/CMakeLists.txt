add_library(shmq_gateway STATIC
  admission.cpp client.cpp client_pushes.cpp command_table.cpp connection.cpp
  connection_commands.cpp handlers.cpp hub.cpp listeners.cpp new_key_watcher.cpp reply_writer.cpp
  request_parser.cpp server.cpp server_commands.cpp syncer.cpp undelivered.cpp waiting_room.cpp)
target_link_libraries(shmq_gateway PUBLIC shmq_commands PRIVATE shmq_tls)
target_compile_definitions(shmq_gateway PRIVATE SHMQ_VERSION="${PROJECT_VERSION}")
# GCC 12 wrongly reports an overlap in `"literal" + std::string`.
target_compile_options(shmq_gateway PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
