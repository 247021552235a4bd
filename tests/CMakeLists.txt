find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *.cpp api/*.cpp cases/*.cpp gpu/*.cpp reference/*.cpp)
if(NOT TILEWRIGHT_CUDA OR NOT TILEWRIGHT_HIP OR NOT TILEWRIGHT_WEBGPU)
  list(FILTER sources EXCLUDE REGEX "/tests/gpu/")
endif()
add_executable(tilewright_tests)
tilewright_sources(tilewright_tests ${sources})
target_include_directories(tilewright_tests PRIVATE .)
target_compile_definitions(tilewright_tests PRIVATE TILEWRIGHT_SHADERS="${PROJECT_BINARY_DIR}/shaders")
target_link_libraries(tilewright_tests PRIVATE tilewright tilewright_internal GTest::gtest_main)
# Unoptimised and under a sanitizer, the reference loops would take longer than what they check.
set_source_files_properties(reference/array.cpp reference/loops.cpp PROPERTIES
  COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
gtest_discover_tests(tilewright_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

if(TILEWRIGHT_FUZZERS)
  add_subdirectory(fuzz)
endif()

# The kernels that use subgroups again, on lavapipe's other subgroup sizes.
foreach(bits 128 512)
  add_test(NAME subgroups_of_${bits}_bits COMMAND tilewright_tests
           --gtest_filter=*/reductions_on_webgpu:*/normalisations_on_webgpu)
  set_tests_properties(subgroups_of_${bits}_bits PROPERTIES
    ENVIRONMENT "LP_NATIVE_VECTOR_WIDTH=${bits};TILEWRIGHT_STRIDE=13"
    SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
endforeach()

# The declarations of the CUDA and HIP calls are compiled against each vendor's real headers.
find_path(TILEWRIGHT_CUDA_HEADERS nvrtc.h PATH_SUFFIXES targets/x86_64-linux/include)
find_path(TILEWRIGHT_HIP_HEADERS hip/hiprtc.h PATH_SUFFIXES hip-headers/usr/include)
if(TILEWRIGHT_CUDA_HEADERS AND TILEWRIGHT_HIP_HEADERS AND NOT CMAKE_CROSSCOMPILING)
  set_source_files_properties(gpu/declarations_test.cpp PROPERTIES
    COMPILE_DEFINITIONS TILEWRIGHT_HAS_VENDOR_HEADERS
    COMPILE_OPTIONS "-isystem${TILEWRIGHT_CUDA_HEADERS};-isystem${TILEWRIGHT_HIP_HEADERS}")
endif()

foreach(program examples/crop_batch tools/bench/tiny_call)
  cmake_path(GET program FILENAME name)
  add_executable(${name} ../${program}.cpp)
  target_link_libraries(${name} PRIVATE tilewright::tilewright)
endforeach()
foreach(device cpu webgpu)
  add_test(NAME crop_batch_on_${device} COMMAND crop_batch ${device})
  set_tests_properties(crop_batch_on_${device} PROPERTIES
    PASS_REGULAR_EXPRESSION "^24 27 40 43 25 28 41 44 26 29 42 45 59 62 0 0 60 63 0 0 61 64 0 0 "
    SKIP_REGULAR_EXPRESSION "is not available")
endforeach()
