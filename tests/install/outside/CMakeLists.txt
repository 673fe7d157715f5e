# A user's project. It sets no language standard, since shmq::shmq must bring that along.
cmake_minimum_required(VERSION 3.22)
project(shop LANGUAGES CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(shmq GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(shmq)
else()
  find_package(shmq ${VERSION} EXACT REQUIRED)
endif()
include(CTest)

# The example opens a store by a name that the user may have in use, so its store is moved to STORE.
file(READ shop.cpp original)
string(REPLACE [[open("shop")]] "open(\"${STORE}\")" changed "${original}")
if(changed STREQUAL original)
  message(FATAL_ERROR "shop.cpp does not open the store \"shop\"")
endif()
file(WRITE ${PROJECT_BINARY_DIR}/shop.cpp "${changed}")

add_executable(shop ${PROJECT_BINARY_DIR}/shop.cpp)
target_link_libraries(shop PRIVATE shmq::shmq)
