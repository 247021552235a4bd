add_library(tilewright_exports OBJECT)
tilewright_sources(tilewright_exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.cpp"
                   "${CMAKE_CURRENT_SOURCE_DIR}/marshal.cpp")
target_sources(tilewright_exports PRIVATE threads.cpp)
tilewright_bindings(tilewright_exports typescript "${PROJECT_SOURCE_DIR}/web/src/generated.ts")
target_link_libraries(tilewright_exports PUBLIC tilewright tilewright_internal)
# There is no JavaScript from Emscripten: runtime.ts supplies the imports. Above -O1, linking needs a
# newer Binaryen than the toolchain has. With the stack first, overflowing it is a trap. Its size
# keeps the addresses of the data after it from looking like a relaxed instruction: see build.sh.
target_link_options(tilewright_exports PUBLIC
  -O1 --no-entry -sSTANDALONE_WASM -sASSERTIONS=0 -sFILESYSTEM=0 -sALLOW_MEMORY_GROWTH
  -sMAXIMUM_MEMORY=2GB -sSTACK_SIZE=5MB -Wl,--stack-first)
# The memory is declared shared. Where it cannot be, engine.ts changes that.
target_link_options(tilewright_exports PUBLIC
  -sINITIAL_MEMORY=16MB -Wl,--import-memory,--shared-memory,--no-check-features
  -Wl,--export=_emscripten_stack_restore
  -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=memalign,--wrap=posix_memalign,--wrap=free)

add_executable(tilewright_web)
target_link_libraries(tilewright_web PRIVATE tilewright_exports)
set_target_properties(tilewright_web PROPERTIES OUTPUT_NAME tilewright SUFFIX .wasm)

# Nothing asks for a type at run time, and the names of the lambdas would be a seventh of the module.
target_compile_options(tilewright PUBLIC -fno-rtti)

# The inner loops are built for speed, the rest of the kernels for both, and all else for size.
file(GLOB_RECURSE kernels "${PROJECT_SOURCE_DIR}/src/cpu/kernels/*.cpp")
set_source_files_properties(${kernels} DIRECTORY "${PROJECT_SOURCE_DIR}" PROPERTIES COMPILE_OPTIONS -Os)
list(FILTER kernels INCLUDE REGEX "/(simd_[a-z]*|scalar_loops)\\.cpp$")
set_source_files_properties(${kernels} DIRECTORY "${PROJECT_SOURCE_DIR}" PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties("${PROJECT_SOURCE_DIR}/src/cpu/thread_pool.cpp" threads.cpp
  DIRECTORY "${PROJECT_SOURCE_DIR}" .
  PROPERTIES COMPILE_OPTIONS "-O2;-matomics" SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
# It must have no relaxed instruction but those that it asks for, which engine.ts can take out.
set_source_files_properties("${PROJECT_SOURCE_DIR}/src/cpu/kernels/gemm/simd_gemm.cpp"
  DIRECTORY "${PROJECT_SOURCE_DIR}"
  PROPERTIES COMPILE_OPTIONS "-O2;-mrelaxed-simd;-ffp-contract=off" SKIP_PRECOMPILE_HEADERS ON)

# For the tests: the same module with the case table in it.
file(GLOB table CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/cases/*.cpp" "${PROJECT_SOURCE_DIR}/tests/reference/*.cpp")
list(FILTER table EXCLUDE REGEX "/run\\.cpp$")
add_executable(table EXCLUDE_FROM_ALL ../test/table.cpp)
tilewright_sources(table ${table})
target_include_directories(table PRIVATE . "${PROJECT_SOURCE_DIR}/tests")
target_compile_options(table PRIVATE -O1)
target_link_libraries(table PRIVATE tilewright_exports)
set_target_properties(table PROPERTIES SUFFIX .wasm)
