# Adds sources to a target. Each compiles alone. With TILEWRIGHT_UNITY, those of a layer are compiled
# together, which is several times faster, since most of one file's time goes on the standard
# library's templates. A file whose local names clash with a neighbour's stays out of that by
# having the property SKIP_UNITY_BUILD_INCLUSION.
function(tilewright_sources target)
  target_sources(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TILEWRIGHT_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    if(source MATCHES "/simd_[a-z]*\\.cpp$")
      continue() # These include themselves, once for each instruction set.
    elseif(source MATCHES "/src/(cpu|gpu/kernels|onnx/(reader|executor))/")
      string(REGEX REPLACE "gpu/|/.*" "" group "${CMAKE_MATCH_1}")
    endif()
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
