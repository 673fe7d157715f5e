find_package(Boost 1.74 REQUIRED)
find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_library(SHMQ_EDIT_LIBRARY edit REQUIRED)

# Apart from the command, so that tests and fuzzers can link it.
add_library(shmq_split_line STATIC split_line.cpp)
target_include_directories(shmq_split_line PUBLIC ..)

add_executable(shmq_cli bridge.cpp help.cpp input.cpp json_format.cpp line_mode.cpp listening.cpp
               main.cpp options.cpp output.cpp program.cpp prompt.cpp serve.cpp snapshot.cpp
               text_format.cpp work.cpp)
target_compile_definitions(shmq_cli PRIVATE SHMQ_VERSION="${PROJECT_VERSION}")
target_link_libraries(shmq_cli PRIVATE
  shmq_bridge shmq_commands shmq_gateway shmq_split_line Boost::headers CLI11::CLI11
  nlohmann_json::nlohmann_json ${SHMQ_EDIT_LIBRARY})
set_target_properties(shmq_cli PROPERTIES OUTPUT_NAME shmq)
# The fuzzer links all the rest.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(BUILD_SHARED_LIBS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(shmq_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()
install(TARGETS shmq_cli)
install(FILES shmq.bash RENAME shmq
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
