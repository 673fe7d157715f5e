
add_subdirectory(bridge)
add_subdirectory(commands)
add_subdirectory(cli)
add_subdirectory(inspect)
add_subdirectory(demo)
if(BUILD_TESTING)
  add_subdirectory(examples)
endif()
