find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.12 CONFIG REQUIRED)
find_package(Boost 1.74 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(shmq_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(shmq_python PRIVATE shmq::shmq Boost::headers)
target_compile_definitions(shmq_python PRIVATE SHMQ_VERSION="${PROJECT_VERSION}")
# Python 3.13's headers cannot tell that clang 14 has these.
target_compile_definitions(nanobind-static PUBLIC _Py_USE_GCC_BUILTIN_ATOMICS=1)
# The library's own symbols stay inside, so that another copy of it in the process cannot clash.
target_link_options(shmq_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(shmq_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY shmq)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_compile_options(nanobind-static PRIVATE -w)

if(SKBUILD)
  install(TARGETS shmq_python LIBRARY DESTINATION shmq COMPONENT python)
else()
  # With this folder of the build in PYTHONPATH, the package can be imported.
  file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} shmq/*.py* shmq/py.typed)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/shmq)
  foreach(module IN LISTS modules)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module}
         SYMBOLIC)
  endforeach()
endif()
