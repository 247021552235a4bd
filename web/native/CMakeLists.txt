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

# Gives the library's sources that match options of their own, and keeps them in a unity build.
function(tilewright_apart name pattern)
  get_target_property(rest tilewright SOURCES)
  set(own ${rest})
  list(FILTER own INCLUDE REGEX "${pattern}")
  list(FILTER own EXCLUDE REGEX "${inner_loops}")
  list(REMOVE_ITEM rest ${own})
  add_library(${name} OBJECT)
  tilewright_sources(${name} ${own})
  target_compile_features(${name} PRIVATE cxx_std_20)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(${name} PRIVATE tilewright_internal)
  target_compile_options(${name} PRIVATE -fno-rtti ${ARGN})
  set_property(TARGET tilewright PROPERTY SOURCES ${rest} $<TARGET_OBJECTS:${name}>)
endfunction()

# The inner loops are built for speed, the rest of the kernels for both, and all else for size.
set(inner_loops "/(simd_[a-z]*|scalar_loops)\\.cpp$")
tilewright_apart(cpu_kernels /src/cpu/kernels/ -Os)
# The generators throw only for a fault or a tensor of 2^31 elements, and may then leak a little.
# Unwinding them would be a tenth of their code.
tilewright_apart(generators "/src/gpu/(kernels|builder)/" -fignore-exceptions)
get_target_property(kernels tilewright SOURCES)
list(FILTER kernels INCLUDE REGEX "${inner_loops}")
set_source_files_properties(${kernels} DIRECTORY "${PROJECT_SOURCE_DIR}" PROPERTIES COMPILE_OPTIONS -O2)
set_source_files_properties("${PROJECT_SOURCE_DIR}/src/cpu/thread_pool.cpp" threads.cpp
  DIRECTORY "${PROJECT_SOURCE_DIR}" .
  PROPERTIES COMPILE_OPTIONS "-O2;-matomics" SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
# These must have no relaxed instruction but those that they ask for, which engine.ts can take out.
list(FILTER kernels INCLUDE REGEX "/gemm/")
set_source_files_properties(${kernels} DIRECTORY "${PROJECT_SOURCE_DIR}"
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
