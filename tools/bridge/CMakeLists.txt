find_package(uriparser 0.9 CONFIG REQUIRED char)
find_path(SHMQ_HIREDIS_INCLUDE hiredis/hiredis.h REQUIRED)
find_library(SHMQ_HIREDIS_LIBRARY hiredis REQUIRED)

add_library(shmq_bridge STATIC
  connection.cpp destination.cpp job.cpp link.cpp outbox.cpp pull.cpp push.cpp remote_stream.cpp
  server.cpp transport.cpp)
target_include_directories(shmq_bridge PUBLIC ..)
target_include_directories(shmq_bridge SYSTEM PUBLIC ${SHMQ_HIREDIS_INCLUDE}
                           PRIVATE ${SHMQ_XXHASH_DIR})
target_link_libraries(shmq_bridge
  PUBLIC shmq::shmq shmq_common ${SHMQ_HIREDIS_LIBRARY} PRIVATE uriparser::uriparser shmq_tls)
