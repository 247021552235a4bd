find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(TO_CMAKE_PATH "${nanobind_ROOT}" nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tilewright_python NB_SUPPRESS_WARNINGS
  native.cpp native_operations.cpp native_probes.cpp)
target_link_libraries(tilewright_python PRIVATE tilewright tilewright_internal)
if(SKBUILD AND TILEWRIGHT_TOOLS)
  target_link_libraries(tilewright_python PRIVATE tilewright_command_line)
endif()
tilewright_bindings(tilewright_python python "${CMAKE_CURRENT_SOURCE_DIR}/tilewright/_generated.py")
set(package "${CMAKE_CURRENT_BINARY_DIR}/tilewright")
set_target_properties(tilewright_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")

# The build tree holds a package that can be imported as it is.
file(MAKE_DIRECTORY "${package}")
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/tilewright" tilewright/*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module PARENT_PATH folder)
  file(MAKE_DIRECTORY "${package}/${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/tilewright/${module}" "${package}/${module}"
       COPY_ON_ERROR SYMBOLIC)
endforeach()
if(TILEWRIGHT_EP)
  set_target_properties(tilewright_ep PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  add_dependencies(tilewright_python tilewright_ep)
endif()
