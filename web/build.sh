#!/usr/bin/env bash
# Compiles the library to dist/tilewright.wasm, after creating the toolchain if need be.
# Arguments are further CMake targets.
set -euo pipefail
cd "$(dirname "$0")"
toolchain=$PWD/.toolchain

if ! cmp -s toolchain.yml "$toolchain/toolchain.yml"; then
  manager=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "build.sh: micromamba, mamba or conda must be on the PATH" >&2; exit 1; }
  echo "Creating the toolchain in web/.toolchain" >&2
  rm -rf "$toolchain" build
  "$manager" env create --quiet --yes --prefix "$toolchain" --file toolchain.yml >&2
  cp toolchain.yml "$toolchain/"
fi
export PATH=$toolchain/bin:$PATH
unset CC CXX CFLAGS CXXFLAGS LDFLAGS

# Only the headers of these two are used. The toolchain's others are not for WebAssembly.
mkdir -p build/headers dist
ln -sf "$toolchain"/include/{hwy,fmt} build/headers/
[[ -f build/build.ninja ]] || emcmake cmake -S .. -B build -G Ninja --log-level=WARNING \
  -DCMAKE_BUILD_TYPE=Web -DCMAKE_CXX_FLAGS="-Oz -DNDEBUG -DFMT_USE_LOCALE=0 -msimd128 -fwasm-exceptions" \
  -DCMAKE_COMPILE_WARNING_AS_ERROR=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DTILEWRIGHT_UNITY=ON \
  -DTILEWRIGHT_LIBRARY_HEADERS="$PWD/build/headers" >&2
cmake --build build --target tilewright_web "$@" --parallel "$(getconf _NPROCESSORS_ONLN)" >&2
linked=build/web/native/tilewright.wasm
[[ dist/tilewright.wasm -nt $linked ]] && exit
features=(--enable-{simd,relaxed-simd,threads,exception-handling,bulk-memory,sign-ext})
features+=(--enable-{nontrapping-float-to-int,mutable-globals,multivalue,reference-types})
# The lowest addresses are the far end of the stack.
wasm-opt --low-memory-unused -Oz -Oz --strip-debug "${features[@]}" "$linked" -o build/tilewright.wasm
# src/engine.ts finds the relaxed instructions by their bytes, so nothing else may look like one.
instructions=$(wasm-dis "${features[@]}" build/tilewright.wasm | grep -cE '\(\w+\.(relaxed_|dot_i8x16)')
lookalikes=$(LC_ALL=C grep -oaP '\xfd[\x85\x93]\x02' build/tilewright.wasm | wc -l)
[[ $instructions = "$lookalikes" ]] ||
  { echo "build.sh: $instructions relaxed instructions, but $lookalikes places with their bytes" >&2; exit 1; }
mv build/tilewright.wasm dist/
