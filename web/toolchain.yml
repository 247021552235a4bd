# What building the package needs besides npm. build.sh creates it in .toolchain/.
name: tilewright-web
channels:
  - conda-forge
dependencies:
  - emscripten=4.0.9
  - cmake
  - ninja
  - libhwy=1.4
  - fmt
