add_library(shmq_commands STATIC
  arguments.cpp entries.cpp groups.cpp keys.cpp keyspace.cpp reads.cpp session.cpp streams.cpp
  pending.cpp stream_info.cpp table.cpp
  pubsub.cpp subscriptions.cpp deadlines.cpp strings.cpp lists.cpp)
target_include_directories(shmq_commands PUBLIC ..)
target_link_libraries(shmq_commands PUBLIC shmq::shmq)
