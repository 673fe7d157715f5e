# Each target becomes shmq_NAME_replay, which ctest runs, and with SHMQ_FUZZ also shmq_NAME_fuzzer.
# The files in inputs/NAME once found a fault.
option(SHMQ_FUZZ "Link with libFuzzer; needs clang and -fsanitize=fuzzer-no-link" OFF)

find_package(Boost 1.74 REQUIRED)

add_library(shmq_fuzz_replay OBJECT replay.cpp)
target_include_directories(shmq_fuzz_replay PUBLIC ..)

# Takes the number of random inputs for ctest, then the libraries.
function(shmq_add_fuzz_target name count)
  add_library(shmq_${name}_target OBJECT ${name}_target.cpp)
  target_include_directories(shmq_${name}_target PUBLIC ..)
  target_link_libraries(shmq_${name}_target PUBLIC ${ARGN})

  add_executable(shmq_${name}_replay)
  target_link_libraries(shmq_${name}_replay PRIVATE shmq_${name}_target shmq_fuzz_replay)
  file(GLOB inputs CONFIGURE_DEPENDS inputs/${name}/*)
  add_test(NAME fuzz.${name} COMMAND shmq_${name}_replay ${count} ${inputs})
  set_tests_properties(fuzz.${name} PROPERTIES TIMEOUT 300)

  if(SHMQ_FUZZ)
    add_executable(shmq_${name}_fuzzer)
    target_link_libraries(shmq_${name}_fuzzer PRIVATE shmq_${name}_target -fsanitize=fuzzer)
  endif()
endfunction()

if(SHMQ_FUZZ)
  set(checked_library shmq_internal)
else()
  set(checked_library shmq_asan)
endif()
shmq_add_fuzz_target(store 1500 ${checked_library} -Wl,--wrap=mmap,--wrap=munmap)
shmq_add_fuzz_target(upgrade 300 ${checked_library} -Wl,--wrap=mmap,--wrap=munmap)
file(ARCHIVE_EXTRACT INPUT ${PROJECT_SOURCE_DIR}/tests/snapshot/fixtures/store-2.zip
     DESTINATION ${CMAKE_CURRENT_BINARY_DIR}/store-2)
target_compile_definitions(shmq_upgrade_target PRIVATE
                           SHMQ_OLDER_STORES="${CMAKE_CURRENT_BINARY_DIR}/store-2")
shmq_add_fuzz_target(snapshot 1500 ${checked_library})
target_include_directories(shmq_snapshot_target PRIVATE ${PROJECT_SOURCE_DIR}/src)

if(TARGET shmq_cli)
  shmq_add_fuzz_target(command 1500 shmq_console)

  # The gateway's parser alone, so that it can have the sanitizers.
  add_library(shmq_request_parser STATIC ${PROJECT_SOURCE_DIR}/tools/gateway/request_parser.cpp
              ${PROJECT_SOURCE_DIR}/tools/common/split_line.cpp)
  target_include_directories(shmq_request_parser PUBLIC ${PROJECT_SOURCE_DIR}/tools)
  set_target_properties(shmq_request_parser PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(shmq_request_parser PUBLIC
    -Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(shmq_request_parser PUBLIC -fsanitize=address,undefined)
  shmq_add_fuzz_target(request 5000 shmq_request_parser)
endif()
