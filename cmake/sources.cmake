# Adds sources to a target, and compiles those of a folder together. Most of the time for one file
# goes on the standard library's templates, so this halves a build, and linting gains more. It means
# that file-local names must differ within a folder.
function(tilewright_sources target)
  target_sources(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    if(source MATCHES "/simd_[a-z]*\\.cpp$")
      continue() # These include themselves, once for each instruction set.
    elseif(source MATCHES "_operators\\.cpp$")
      set(group operators)
    endif()
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
