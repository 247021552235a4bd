# Everything that building, testing and linting Tilewright needs. `./tw` creates it in .env/.
name: tilewright
channels:
  - conda-forge
dependencies:
  - gxx_linux-64=15
  - sysroot_linux-64=2.28
  - cmake
  - ninja
  - ccache
  - clang-tools=22
  - clang-format=22
  - libhwy=1.4
  - fmt
  - cli11
  - nlohmann_json
  - gtest
  - dlpack
  - mesa-lavapipe=26
  - libvulkan-loader
  - cuda-nvrtc-dev=13.0
  - python=3.12
  - pip
  - nanobind
  - scikit-build-core
  - numpy
  - pytest
  - ruff
  - mypy
  - matplotlib-base
  - pytorch-cpu
  - timm
  - tokenizers
  - huggingface_hub
  - pip:
      - wgpu==0.33.0
      - onnx==1.23.1
      - onnxruntime==1.30.0
