find_package(Boost 1.74 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

add_library(shmq_console STATIC
  input.cpp json_format.cpp options.cpp output.cpp quantities.cpp text_format.cpp)
target_compile_definitions(shmq_console PRIVATE SHMQ_VERSION="${PROJECT_VERSION}")
target_link_libraries(shmq_console
  PUBLIC shmq_commands PRIVATE Boost::headers CLI11::CLI11 nlohmann_json::nlohmann_json)
