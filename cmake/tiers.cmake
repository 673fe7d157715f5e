# `tools/dev check` runs the tests with "check" in a label, and `tools/dev test` runs the rest.
# These folders belong wholly to the former, mostly because they need another build of the library.
foreach(folder bench tests/fuzz tests/sanitizers tests/schedules)
  set_property(DIRECTORY ${folder} PROPERTY LABELS check)
endforeach()

# What `tools/dev test` builds: all that is outside those folders.
add_custom_target(shmq_for_test)

function(shmq_build_for_test directory)
  get_directory_property(labels DIRECTORY ${directory} LABELS)
  if(check IN_LIST labels)
    return()
  endif()
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(excluded ${target} EXCLUDE_FROM_ALL)
    if(NOT excluded)
      add_dependencies(shmq_for_test ${target})
    endif()
  endforeach()

  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    shmq_build_for_test(${child})
  endforeach()
endfunction()

shmq_build_for_test(${PROJECT_SOURCE_DIR})
