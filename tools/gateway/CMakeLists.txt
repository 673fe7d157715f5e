find_package(Boost 1.74 REQUIRED)
find_package(Threads REQUIRED)

add_library(shmq_gateway STATIC
  admission.cpp client.cpp client_pushes.cpp command_table.cpp connection_commands.cpp handlers.cpp
  hub.cpp listeners.cpp new_key_watcher.cpp reply_writer.cpp request_parser.cpp server.cpp
  server_commands.cpp syncer.cpp undelivered.cpp waiting_room.cpp)
target_link_libraries(shmq_gateway
  PUBLIC shmq_commands PRIVATE Boost::headers Threads::Threads)
# Boost 1.74's coroutine support does not compile as C++20 with g++ 12, and is not needed here.
target_compile_definitions(shmq_gateway PRIVATE
  BOOST_ASIO_DISABLE_CO_AWAIT SHMQ_VERSION="${PROJECT_VERSION}")
# GCC 12 wrongly reports an overlap in `"literal" + std::string`.
target_compile_options(shmq_gateway PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
