# Finds the libraries that Tilewright is built with. environment.yml provides them all.

find_package(Threads REQUIRED)

# Outside that environment, as under `pip install`, a conda client fetches the few that are needed.
set(fetched "${CMAKE_BINARY_DIR}/libraries")
list(APPEND CMAKE_PREFIX_PATH "${fetched}")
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
find_package(fmt 11 CONFIG REQUIRED)
if(TILEWRIGHT_TOOLS)
  find_package(CLI11 CONFIG REQUIRED)
  find_package(nlohmann_json CONFIG REQUIRED)
endif()

# wgpu's Python package is the one registry that carries a current wgpu-native with its headers.
if(NOT TILEWRIGHT_WGPU_DIR)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('wgpu').submodule_search_locations[0])"
    OUTPUT_VARIABLE wgpu_package
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(TILEWRIGHT_WGPU_DIR "${wgpu_package}/resources")
endif()
find_library(TILEWRIGHT_WGPU_LIBRARY NAMES wgpu_native-release wgpu_native
             PATHS "${TILEWRIGHT_WGPU_DIR}" NO_DEFAULT_PATH NO_CACHE REQUIRED)
add_library(tilewright_wgpu SHARED IMPORTED)
set_target_properties(tilewright_wgpu PROPERTIES
  IMPORTED_LOCATION "${TILEWRIGHT_WGPU_LIBRARY}"
  IMPORTED_NO_SONAME TRUE
  INTERFACE_INCLUDE_DIRECTORIES "${TILEWRIGHT_WGPU_DIR}")
