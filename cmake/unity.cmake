# Most of a source file's time, in the compiler and in clang-tidy alike, goes on the headers that it
# includes. So each folder of each target is compiled as one file.
option(SHMQ_UNITY "Compile each folder of a target as one source file" ON)

# Does so for every target at or below `directory` that has no unity setting of its own.
function(shmq_unite directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(decided TARGET ${target} PROPERTY UNITY_BUILD SET)
    if(decided)
      continue()
    endif()
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${directory} NORMALIZE)
      cmake_path(GET source PARENT_PATH folder)
      cmake_path(GET folder FILENAME folder)
      # Clang's analyzer looks into included sources only if their includer has this word in its name.
      set_source_files_properties(${source} TARGET_DIRECTORY ${target}
                                  PROPERTIES UNITY_GROUP UnifiedSource_${folder})
    endforeach()
  endforeach()

  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    shmq_unite(${child})
  endforeach()
endfunction()
