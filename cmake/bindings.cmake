# Writes the eager operations from the table in tools/bindings: `bindings.h` for a target, and the
# functions of its language in `file`, which lies among that language's sources.
function(tilewright_bindings target language file)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  file(GLOB table "${PROJECT_SOURCE_DIR}/tools/bindings/*.py")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/generated")
  foreach(arguments "cpp;${folder}/bindings.h" "${language};${file}")
    execute_process(COMMAND "${Python_EXECUTABLE}" -B -m bindings ${arguments}
      WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/tools" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table} "${file}")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()
