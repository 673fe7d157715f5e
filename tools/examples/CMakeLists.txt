find_package(Boost 1.74 REQUIRED)

add_executable(shmq_asio_example asio_workers.cpp)
target_link_libraries(shmq_asio_example PRIVATE shmq::shmq Boost::headers)
# Boost 1.74's coroutine support does not compile as C++20 with g++ 12, and is not needed here.
target_compile_definitions(shmq_asio_example PRIVATE BOOST_ASIO_DISABLE_CO_AWAIT)

find_package(SQLite3 3.35 REQUIRED)
add_executable(shmq_flash_sale flash_sale/main.cpp)
target_link_libraries(shmq_flash_sale PRIVATE shmq::shmq SQLite::SQLite3)

foreach(name job_queue ordered_workers request_reply)
  add_executable(shmq_${name} ${name}.cpp)
  target_link_libraries(shmq_${name} PRIVATE shmq::shmq)
endforeach()

add_executable(shmq_camera camera/main.cpp)
target_link_libraries(shmq_camera PRIVATE shmq::shmq)

enable_language(C)
add_executable(shmq_mailer mailer.c)
target_link_libraries(shmq_mailer PRIVATE shmq::shmq)
set_target_properties(shmq_mailer PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF UNITY_BUILD OFF)
