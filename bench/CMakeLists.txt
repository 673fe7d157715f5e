find_package(Boost 1.74 REQUIRED)
find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(shmq_bench_core STATIC
  core/measure.cpp core/system.cpp core/team.cpp
  measures/crowd.cpp measures/hot_path.cpp measures/jobs.cpp measures/plan.cpp measures/scale.cpp
  measures/strings.cpp
  peers/aeron.cpp peers/iceoryx.cpp peers/peers.cpp peers/redis.cpp)
target_include_directories(shmq_bench_core PUBLIC .)
target_link_libraries(shmq_bench_core PUBLIC shmq::shmq PRIVATE Boost::headers)

if(SHMQ_TOOLS)
  target_sources(shmq_bench_core PRIVATE measures/bridge.cpp measures/durable.cpp
                 measures/flash_sale.cpp measures/gateway.cpp core/resp_load.cpp)
  target_include_directories(shmq_bench_core PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(shmq_bench_core PRIVATE shmq_bridge shmq_gateway)
  set_property(SOURCE measures/plan.cpp PROPERTY COMPILE_DEFINITIONS SHMQ_BENCH_TOOLS)
endif()

# Defines SHMQ_BENCH_<NAME> for peers/<name>.cpp if the peer's header and library are installed.
# Further arguments go to find_path().
function(shmq_bench_peer name header library)
  string(TOUPPER SHMQ_BENCH_${name} macro)
  find_path(${macro}_INCLUDE ${header} ${ARGN})
  find_library(${macro}_LIBRARY ${library})
  if(${macro}_INCLUDE AND ${macro}_LIBRARY)
    set_property(SOURCE peers/${name}.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${macro})
    target_include_directories(shmq_bench_core SYSTEM PRIVATE ${${macro}_INCLUDE})
    target_link_libraries(shmq_bench_core PRIVATE ${${macro}_LIBRARY})
  else()
    message(STATUS "The benchmarks will skip ${name}, which is not installed")
  endif()
endfunction()

shmq_bench_peer(redis hiredis/hiredis.h hiredis)

# Its headers lie in a folder named after the version.
find_package(iceoryx_binding_c 2 QUIET)
shmq_bench_peer(iceoryx iceoryx_binding_c/publisher.h iceoryx_binding_c
                PATH_SUFFIXES iceoryx/v${iceoryx_binding_c_VERSION})

find_program(SHMQ_BENCH_AERONMD aeronmd)
if(SHMQ_BENCH_AERONMD)
  set_property(SOURCE peers/aeron.cpp PROPERTY
    COMPILE_DEFINITIONS SHMQ_BENCH_AERONMD="${SHMQ_BENCH_AERONMD}")
  shmq_bench_peer(aeron aeronc.h aeron PATH_SUFFIXES aeron)
endif()

add_executable(shmq_microbench microbench.cpp)
target_link_libraries(shmq_microbench PRIVATE shmq_bench_core benchmark::benchmark)

# These register themselves, so the linker would leave them out of a library.
file(GLOB growths CONFIGURE_DEPENDS measures/growth_*.cpp)
add_executable(shmq_bench main.cpp report/report.cpp ${growths})
target_link_libraries(shmq_bench PRIVATE shmq_bench_core CLI11::CLI11 nlohmann_json::nlohmann_json)
set_property(SOURCE report/report.cpp PROPERTY COMPILE_DEFINITIONS
  SHMQ_BENCH_BUILD="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} $<CONFIG>")

# Without iceoryx, whose daemon would take machine-wide names.
add_test(NAME bench.smoke
  COMMAND shmq_bench --quick --rounds 1 --without iceoryx --out ${CMAKE_CURRENT_BINARY_DIR}/smoke
          --measure round_trip,round_trip_sleeping,rate_100khz,stream_batches,first_lap_stream
          --measure crowd,wake,takeover,jobs_*,strings_*,flash_sale_*,scale_*,growth_*,memory,hot_path_syscalls,disk_*)
set_tests_properties(bench.smoke PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120 PROCESSORS 2)
