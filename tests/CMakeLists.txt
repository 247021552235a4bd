find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilewright_tests ${sources})
target_include_directories(tilewright_tests PRIVATE .)
target_link_libraries(tilewright_tests PRIVATE tilewright tilewright_internal GTest::gtest_main)
gtest_discover_tests(tilewright_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# The kernels that use subgroups again, on lavapipe's other subgroup sizes.
foreach(bits 128 512)
  add_test(NAME subgroups_of_${bits}_bits COMMAND tilewright_tests
           --gtest_filter=*/reductions_on_webgpu:*/normalisations_on_webgpu)
  set_tests_properties(subgroups_of_${bits}_bits PROPERTIES
    ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=${bits} SKIP_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
endforeach()
