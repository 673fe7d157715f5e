# The tests configure further builds, which must match this one to link with its library.
set(environment "CMAKE=${CMAKE_COMMAND}" "CMAKE_GENERATOR=${CMAKE_GENERATOR}"
    "CXX=${CMAKE_CXX_COMPILER}" "CXXFLAGS=${CMAKE_CXX_FLAGS}" "LDFLAGS=${CMAKE_EXE_LINKER_FLAGS}")

foreach(name without_test_packages relocated fetched)
  add_test(NAME install.${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh
           ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_tests_properties(install.${name} PROPERTIES TIMEOUT 300 ENVIRONMENT "${environment}")
endforeach()
set_tests_properties(install.fetched PROPERTIES LABELS check COST 40)

# Never built. It puts the outside program in the compilation database, for clang-tidy.
add_library(shmq_outside_program OBJECT EXCLUDE_FROM_ALL outside/shop.cpp)
target_link_libraries(shmq_outside_program PRIVATE shmq::shmq)
