
add_subdirectory(commands)
add_subdirectory(cli)
add_subdirectory(demo)
