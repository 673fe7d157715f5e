# This folder's sources join shmq_fault_tests, where disk.cpp can stand in for the disk.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(shmq_fault_tests PRIVATE ${sources})
target_link_options(shmq_fault_tests PRIVATE
  LINKER:--wrap=fstatfs LINKER:--wrap=fdatasync LINKER:--wrap=fsync LINKER:--wrap=msync)
target_link_libraries(shmq_fault_tests PRIVATE shmq_snapshot_sample)
