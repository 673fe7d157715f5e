find_package(Boost 1.74 REQUIRED)

add_library(shmq_commands STATIC
  arguments.cpp deadlines.cpp entries.cpp groups.cpp keys.cpp keyspace.cpp lists.cpp pending.cpp
  pubsub.cpp reads.cpp session.cpp settings.cpp stream_info.cpp streams.cpp strings.cpp
  subscriptions.cpp table.cpp)
target_link_libraries(shmq_commands PUBLIC shmq::shmq shmq_common)
target_link_libraries(shmq_commands PRIVATE Boost::headers)
