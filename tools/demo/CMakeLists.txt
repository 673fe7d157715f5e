# How the demo finds losses and damage, apart so that tests can show that it does.
add_library(shmq_demo_evidence STATIC payload.cpp tally.cpp)
target_include_directories(shmq_demo_evidence PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)

add_executable(shmq_demo children.cpp delivery.cpp main.cpp round_trip.cpp)
target_link_libraries(shmq_demo PRIVATE shmq_demo_evidence shmq::shmq)
