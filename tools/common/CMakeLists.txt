add_library(shmq_common STATIC password.cpp split_line.cpp text.cpp)
target_include_directories(shmq_common PUBLIC ..)

find_package(Boost 1.74 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(Threads REQUIRED)
add_library(shmq_tls STATIC tls.cpp)
target_link_libraries(shmq_tls PUBLIC shmq_common Boost::headers OpenSSL::SSL Threads::Threads)
# Boost 1.74's coroutine support does not compile as C++20 with g++ 12, and is not needed here.
target_compile_definitions(shmq_tls PUBLIC BOOST_ASIO_DISABLE_CO_AWAIT)
