# For a library that is loaded into programs built by other compilers. It carries its C++ runtime
# where that is not the system's, and exports only the symbols that match the further arguments.
function(tilewright_export_only target)
  target_link_libraries(${target} PRIVATE tilewright tilewright_internal)
  if(MINGW)
    target_link_options(${target} PRIVATE -static)
  elseif(NOT WIN32 AND NOT APPLE) # There the marks suffice, as the runtime is the system's.
    set(script "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
    file(GENERATE OUTPUT "${script}" CONTENT "{ global: ${ARGN}; local: *; };\n")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${script},--gc-sections"
                        "$<$<CXX_COMPILER_ID:GNU>:-static-libstdc++;-static-libgcc>")
  endif()
endfunction()
