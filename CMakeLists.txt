cmake_minimum_required(VERSION 3.25)
project(tilewright VERSION 0.1.0 LANGUAGES CXX)

include(CMakeDependentOption)
option(TILEWRIGHT_WEBGPU "Build the WebGPU back end" ON)
cmake_dependent_option(TILEWRIGHT_CUDA "Build the CUDA back end" ON "NOT EMSCRIPTEN" OFF)
cmake_dependent_option(TILEWRIGHT_HIP "Build the HIP back end" ON "NOT EMSCRIPTEN" OFF)
cmake_dependent_option(TILEWRIGHT_TOOLS "Build the tilewright command" ${PROJECT_IS_TOP_LEVEL}
                       "NOT EMSCRIPTEN" OFF)
cmake_dependent_option(TILEWRIGHT_C_API "Build the shared library with the C API" ${PROJECT_IS_TOP_LEVEL}
                       "NOT EMSCRIPTEN" OFF)
cmake_dependent_option(TILEWRIGHT_EP "Build the plugin for ONNX Runtime, which needs its headers" OFF
                       "NOT EMSCRIPTEN" OFF)
option(TILEWRIGHT_PYTHON "Build the Python module" OFF)
option(TILEWRIGHT_TESTS "Build the tests and the examples" OFF)
option(TILEWRIGHT_FUZZERS "With the tests, build the targets for Clang's libFuzzer" OFF)
option(TILEWRIGHT_UNITY "Compile the sources of each layer together, which is faster" OFF)
option(TILEWRIGHT_PRECOMPILE "Precompile common headers, which clang-tidy cannot then read" OFF)
set(TILEWRIGHT_WGPU_DIR "" CACHE PATH "The folder with wgpu-native's library and headers")

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
if(NOT EMSCRIPTEN)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
endif()
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
if(WIN32 AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin") # A DLL must lie beside its user.
endif()
include(GNUInstallDirs)
include(cmake/bindings.cmake)
include(cmake/dependencies.cmake)
include(cmake/shared.cmake)
include(cmake/sources.cmake)

# For the library and for the project's own programs, which reach its private headers.
add_library(tilewright_internal INTERFACE)
target_include_directories(tilewright_internal INTERFACE src)
target_include_directories(tilewright_internal SYSTEM INTERFACE ${TILEWRIGHT_LIBRARY_HEADERS})
# Each further instruction set would add to the build and to the download, for no gain in speed.
target_compile_definitions(tilewright_internal INTERFACE
  TILEWRIGHT_VERSION="${PROJECT_VERSION}"
  TILEWRIGHT_WEBGPU=$<BOOL:${TILEWRIGHT_WEBGPU}>
  TILEWRIGHT_CUDA=$<BOOL:${TILEWRIGHT_CUDA}>
  TILEWRIGHT_HIP=$<BOOL:${TILEWRIGHT_HIP}>
  "HWY_DISABLED_TARGETS=(TILEWRIGHT_UNUSED_TARGETS|HWY_AVX3_DL)"
  "TILEWRIGHT_UNUSED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_NEON_BF16|HWY_RVV)")
if(NOT hwy::hwy IN_LIST TILEWRIGHT_LIBRARIES)
  target_compile_definitions(tilewright_internal INTERFACE HWY_COMPILE_ONLY_STATIC)
endif()
if(MSVC) # Or clang-cl, for which -Wall means every warning that there is.
  target_compile_options(tilewright_internal INTERFACE
    /utf-8 /bigobj /permissive- $<$<CXX_COMPILER_ID:MSVC>:/Zc:preprocessor /Zc:__cplusplus>)
else()
  target_compile_options(tilewright_internal INTERFACE -Wall -Wextra -fno-strict-aliasing)
  # One loop may do two steps of a formula, and must round as two loops would.
  set_source_files_properties(src/cpu/kernels/elementwise/simd_arithmetic.cpp PROPERTIES
    COMPILE_OPTIONS -ffp-contract=off)
endif()
if(WIN32)
  target_compile_definitions(tilewright_internal INTERFACE
    NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
endif()
target_link_libraries(tilewright_internal INTERFACE ${TILEWRIGHT_LIBRARIES})
if(TILEWRIGHT_PRECOMPILE)
  target_precompile_headers(tilewright_internal INTERFACE
    <algorithm> <filesystem> <functional> <future> <map> <set> <unordered_map> src/graph/graph.h)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
if(EMSCRIPTEN)
  set(foreign "gpu/webgpu/native/|core/sealed_file|graph/tuning_file|graph/originals|gpu/absent|core/platform/(files|posix|windows)")
elseif(WIN32)
  set(foreign "gpu/webgpu/browser/|core/platform/(browser|posix)")
else()
  set(foreign "gpu/webgpu/browser/|core/platform/(browser|windows)")
endif()
list(FILTER sources EXCLUDE REGEX "/src/(${foreign})")
if(NOT TILEWRIGHT_WEBGPU)
  list(FILTER sources EXCLUDE REGEX "/src/gpu/webgpu/")
endif()
if(NOT TILEWRIGHT_CUDA AND NOT TILEWRIGHT_HIP)
  list(FILTER sources EXCLUDE REGEX "/src/gpu/hip/")
endif()
add_library(tilewright STATIC)
add_library(tilewright::tilewright ALIAS tilewright)
tilewright_sources(tilewright ${sources})
target_compile_features(tilewright PUBLIC cxx_std_20)
target_include_directories(tilewright PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tilewright PRIVATE $<BUILD_INTERFACE:tilewright_internal>)
set_source_files_properties(src/cpu/kernels/elementwise/scalar_loops.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-O3>)

if(TILEWRIGHT_TOOLS)
  add_subdirectory(cli)
endif()
if(TILEWRIGHT_C_API)
  add_subdirectory(c)
endif()
if(TILEWRIGHT_EP)
  add_subdirectory(ep)
endif()
if(TILEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(EMSCRIPTEN)
  add_subdirectory(web/native)
elseif(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
