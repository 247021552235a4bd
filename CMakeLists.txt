cmake_minimum_required(VERSION 3.25)
project(tilewright VERSION 0.1.0 LANGUAGES CXX)

option(TILEWRIGHT_TOOLS "Build the tilewright command" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_PYTHON "Build the Python module" OFF)
option(TILEWRIGHT_TESTS "Build the tests and the examples" OFF)
set(TILEWRIGHT_WGPU_DIR "" CACHE PATH "The folder with wgpu-native's library and headers")

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include(cmake/dependencies.cmake)

# For the library and for the project's own programs, which reach its private headers.
add_library(tilewright_internal INTERFACE)
target_include_directories(tilewright_internal INTERFACE src)
# Only core/text.cpp compiles fmt's implementation.
target_include_directories(tilewright_internal SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(tilewright_internal INTERFACE hwy::hwy Threads::Threads)
# Each further instruction set would add to the build and to the download, for no gain in speed.
target_compile_definitions(tilewright_internal INTERFACE
  TILEWRIGHT_VERSION="${PROJECT_VERSION}"
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_NEON_BF16|HWY_RVV)")
target_compile_options(tilewright_internal INTERFACE
  $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-Wall -Wextra -fno-strict-aliasing>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(tilewright STATIC ${sources})
add_library(tilewright::tilewright ALIAS tilewright)
target_compile_features(tilewright PUBLIC cxx_std_20)
target_include_directories(tilewright PUBLIC include)
target_link_libraries(tilewright PRIVATE tilewright_internal tilewright_wgpu ${CMAKE_DL_LIBS})
set_source_files_properties(src/cpu/scalar_loops.cpp PROPERTIES COMPILE_OPTIONS
  $<$<CXX_COMPILER_ID:GNU>:-O3>)

if(TILEWRIGHT_TOOLS)
  add_subdirectory(cli)
endif()
if(TILEWRIGHT_PYTHON)
  add_subdirectory(python)
endif()
if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
