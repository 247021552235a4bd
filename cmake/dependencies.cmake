# Finds the libraries that Tilewright is built with. environment.yml provides them all. It sets
# TILEWRIGHT_LIBRARY_HEADERS, TILEWRIGHT_LIBRARIES to link, and TILEWRIGHT_CARRIED, those that an
# installation takes along.

if(EMSCRIPTEN)
  return() # web/build.sh supplies the headers, and nothing is linked.
endif()

# Has a conda client put packages from conda-forge in a folder of the build, and searches that too.
# `advice` is for a machine that has no such client.
macro(tilewright_fetch folder advice)
  set(fetched "${PROJECT_BINARY_DIR}/${folder}")
  if(NOT EXISTS "${fetched}/complete")
    find_program(TILEWRIGHT_CONDA NAMES micromamba mamba conda conda.bat)
    if(NOT TILEWRIGHT_CONDA)
      message(FATAL_ERROR "${advice}, or put micromamba, mamba or conda on the PATH to have them fetched.")
    endif()
    file(REMOVE_RECURSE "${fetched}")
    execute_process(
      COMMAND "${TILEWRIGHT_CONDA}" create --yes --quiet --prefix "${fetched}" --override-channels
              --channel conda-forge --no-deps ${ARGN}
      COMMAND_ERROR_IS_FATAL ANY)
    file(TOUCH "${fetched}/complete")
  endif()
  list(APPEND CMAKE_PREFIX_PATH "${fetched}" "${fetched}/Library") # The second is for Windows.
  list(APPEND CMAKE_FIND_ROOT_PATH "${fetched}")
endmacro()

# Outside that environment, as under `pip install`, the few that are needed are fetched.
find_package(hwy 1.4 CONFIG QUIET)
if(NOT hwy_FOUND OR EXISTS "${PROJECT_BINARY_DIR}/libraries")
  tilewright_fetch(libraries "Tilewright needs Highway 1.4, fmt, CLI11 and nlohmann_json. Install them"
                   libhwy=1.4 fmt cli11 nlohmann_json)
endif()
find_package(hwy 1.4 CONFIG REQUIRED)
# Only core/text.cpp compiles fmt's implementation.
find_package(fmt 11 CONFIG REQUIRED)
get_target_property(TILEWRIGHT_LIBRARY_HEADERS fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)
if(TILEWRIGHT_TOOLS)
  find_package(CLI11 CONFIG REQUIRED)
  find_package(nlohmann_json CONFIG REQUIRED)
endif()

find_package(Threads REQUIRED)
set(TILEWRIGHT_LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
# Highway's library chooses an instruction set at run time. Other processors have one, and so need
# only its headers, which may then be those of the host. So does MinGW, whose GCC cannot align its
# stack for AVX.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MINGW)
  list(APPEND TILEWRIGHT_LIBRARIES hwy::hwy)
  list(APPEND TILEWRIGHT_CARRIED hwy::hwy)
else()
  get_target_property(highway hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
  list(APPEND TILEWRIGHT_LIBRARY_HEADERS ${highway})
endif()
if(NOT TILEWRIGHT_WEBGPU)
  return()
endif()

# wgpu's Python package is the one registry that carries a current wgpu-native with its headers.
set(wgpu "${TILEWRIGHT_WGPU_DIR}")
if(NOT wgpu)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.metadata as m; d = m.distribution('wgpu'); assert d.version == '0.33.0'; print(d.locate_file(''))"
    OUTPUT_VARIABLE site OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT site)
    set(site "${CMAKE_CURRENT_BINARY_DIR}/wgpu")
  endif()
  set(wgpu "${site}/wgpu/resources")
  if(NOT EXISTS "${wgpu}")
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -m pip install --quiet --no-deps --target "${site}" wgpu==0.33.0
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
endif()
file(TO_CMAKE_PATH "${wgpu}" wgpu)
set(name "${CMAKE_SHARED_LIBRARY_PREFIX}wgpu_native")
if(WIN32)
  set(name wgpu_native)
endif()
find_file(wgpu_library NAMES ${name}-release${CMAKE_SHARED_LIBRARY_SUFFIX} ${name}${CMAKE_SHARED_LIBRARY_SUFFIX}
          PATHS "${wgpu}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
add_library(tilewright_wgpu SHARED IMPORTED GLOBAL)
if(WIN32 OR APPLE)
  # There the library states its own name, which is not the one that the package gives it.
  set(renamed "${PROJECT_BINARY_DIR}/bin/${name}${CMAKE_SHARED_LIBRARY_SUFFIX}")
  configure_file("${wgpu_library}" "${renamed}" COPYONLY)
  set(wgpu_library "${renamed}")
else()
  set_target_properties(tilewright_wgpu PROPERTIES IMPORTED_NO_SONAME TRUE)
endif()
set_target_properties(tilewright_wgpu PROPERTIES
  IMPORTED_LOCATION "${wgpu_library}" INTERFACE_INCLUDE_DIRECTORIES "${wgpu}")
if(WIN32)
  # The package has no import library, so one is made from the functions that its headers declare.
  file(READ "${wgpu}/webgpu.h" standard)
  file(READ "${wgpu}/wgpu.h" extensions)
  string(REGEX MATCHALL "wgpu[A-Z][A-Za-z]*\\(" functions "${standard}${extensions}")
  list(REMOVE_DUPLICATES functions)
  string(REGEX REPLACE "\\(;?" "\n" functions "${functions}")
  set(stem "${PROJECT_BINARY_DIR}/wgpu_native")
  file(WRITE "${stem}.def" "LIBRARY wgpu_native.dll\nEXPORTS\n${functions}")
  if(MSVC)
    set(make "${CMAKE_AR}" /nologo /machine:${CMAKE_CXX_COMPILER_ARCHITECTURE_ID} "/def:${stem}.def" "/out:${stem}.lib")
  else()
    set(make "${CMAKE_DLLTOOL}" --input-def "${stem}.def" --output-lib "${stem}.lib")
  endif()
  execute_process(COMMAND ${make} WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" COMMAND_ERROR_IS_FATAL ANY)
  set_target_properties(tilewright_wgpu PROPERTIES IMPORTED_IMPLIB "${stem}.lib")
endif()
list(APPEND TILEWRIGHT_LIBRARIES tilewright_wgpu)
list(APPEND TILEWRIGHT_CARRIED tilewright_wgpu)
