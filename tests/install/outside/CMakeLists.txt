# A user's project. It sets no language standard, since shmq::shmq must bring that along.
cmake_minimum_required(VERSION 3.22)
project(shop LANGUAGES CXX)

find_package(shmq REQUIRED)

add_executable(shop shop.cpp)
target_link_libraries(shop PRIVATE shmq::shmq)

# The same program with its store at STORE.
file(READ shop.cpp original)
string(REPLACE [[open("shop")]] "open(\"${STORE}\")" changed "${original}")
if(changed STREQUAL original)
  message(FATAL_ERROR "shop.cpp does not open the store \"shop\"")
endif()
file(WRITE ${PROJECT_BINARY_DIR}/shop_in_own_store.cpp "${changed}")
add_executable(shop_in_own_store ${PROJECT_BINARY_DIR}/shop_in_own_store.cpp)
target_link_libraries(shop_in_own_store PRIVATE shmq::shmq)
