# libFuzzer targets. `./tw fuzz` runs them from the inputs that seeds.py makes.
foreach(name model npy tuning)
  add_executable(fuzz_${name} ${name}.cpp memory.cpp)
  target_include_directories(fuzz_${name} PRIVATE .. ../../cli)
  target_link_libraries(fuzz_${name} PRIVATE tilewright tilewright_internal)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_model PRIVATE mutator.cpp)
target_sources(fuzz_npy PRIVATE ../../cli/npy.cpp)
