# Defines a build of the library. Tests make further ones with other flags.
function(shmq_add_library target)
  find_package(Boost 1.74 REQUIRED)
  find_package(Threads REQUIRED)
  find_path(SHMQ_XXHASH_DIR xxhash.h REQUIRED)
  set(root ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB sources CONFIGURE_DEPENDS ${root}/*/*.cpp)
  add_library(${target} ${ARGN} ${sources})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${root}
    PUBLIC $<BUILD_INTERFACE:${root}/../include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_include_directories(${target} SYSTEM PRIVATE ${SHMQ_XXHASH_DIR})
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:Boost::headers> Threads::Threads)
  # Pairing 8-byte moves into 16-byte ones defeats store forwarding, and a load that cannot be
  # forwarded waits for every earlier store, those to lines that a reader holds included.
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize)
  # Or no exported function is inlined where the library itself calls it.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # Without -mcx16 a 16-byte compare-and-swap is not one instruction.
    target_compile_options(${target} PRIVATE -mcx16 -mprfchw)
  endif()
endfunction()

shmq_add_library(shmq)
add_library(shmq::shmq ALIAS shmq)
set_target_properties(shmq PROPERTIES POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(BUILD_SHARED_LIBS)
  # Hidden visibility does not reach the standard library's templates.
  target_link_options(shmq PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shmq)
write_basic_package_version_file(shmq-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS shmq EXPORT shmq-targets)
install(DIRECTORY ../include/shmq TYPE INCLUDE)
install(EXPORT shmq-targets NAMESPACE shmq:: DESTINATION ${package_dir})
install(FILES shmq-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/shmq-config-version.cmake
        DESTINATION ${package_dir})
install(FILES ../LICENSE RENAME copyright DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/shmq)

# The .pc file finds the rest from its own folder, so that the prefix can move.
set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${pc_dir}
           OUTPUT_VARIABLE pc_to_include)
configure_file(shmq.pc.in shmq.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/shmq.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
