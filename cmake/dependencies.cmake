# Finds the libraries that Tilewright is built with. environment.yml provides them all. It sets
# TILEWRIGHT_LIBRARY_HEADERS, TILEWRIGHT_LIBRARIES to link, and TILEWRIGHT_CARRIED, the files that an
# installation takes along.

if(EMSCRIPTEN)
  return() # web/build.sh supplies the headers, and nothing is linked.
endif()

# Outside that environment, as under `pip install`, a conda client fetches the few that are needed.
set(fetched "${CMAKE_CURRENT_BINARY_DIR}/libraries")
list(APPEND CMAKE_PREFIX_PATH "${fetched}")
list(APPEND CMAKE_FIND_ROOT_PATH "${fetched}")
find_package(hwy 1.4 CONFIG QUIET)
if(NOT hwy_FOUND)
  find_program(TILEWRIGHT_CONDA NAMES micromamba mamba conda)
  if(NOT TILEWRIGHT_CONDA)
    message(FATAL_ERROR "Tilewright needs Highway 1.4, fmt, CLI11 and nlohmann_json. Install them, "
                        "or put micromamba, mamba or conda on the PATH to have them fetched.")
  endif()
  execute_process(
    COMMAND "${TILEWRIGHT_CONDA}" create --yes --quiet --prefix "${fetched}" --override-channels
            --channel conda-forge --no-deps libhwy=1.4 fmt cli11 nlohmann_json
    COMMAND_ERROR_IS_FATAL ANY)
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
# only its headers, which may then be those of the host.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND TILEWRIGHT_LIBRARIES hwy::hwy)
  get_target_property(TILEWRIGHT_CARRIED hwy::hwy LOCATION)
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
find_library(wgpu_library NAMES wgpu_native-release wgpu_native
             PATHS "${wgpu}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
add_library(tilewright_wgpu SHARED IMPORTED GLOBAL)
set_target_properties(tilewright_wgpu PROPERTIES
  IMPORTED_LOCATION "${wgpu_library}" IMPORTED_NO_SONAME TRUE INTERFACE_INCLUDE_DIRECTORIES "${wgpu}")
list(APPEND TILEWRIGHT_LIBRARIES tilewright_wgpu)
list(APPEND TILEWRIGHT_CARRIED "${wgpu_library}")
