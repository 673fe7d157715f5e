add_library(shmq_common STATIC password.cpp split_line.cpp text.cpp)
target_include_directories(shmq_common PUBLIC ..)
