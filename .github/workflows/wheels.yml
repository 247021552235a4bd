# Builds the wheels, and tests each on the system that it is for. pyproject.toml has the settings.
name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, windows-2025, macos-15]
    runs-on: ${{ matrix.system }}
    steps:
      - uses: actions/checkout@v4
      # The build fetches its few libraries from conda-forge. On Linux it runs in a container, which
      # gets the program through /host.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba${{ runner.os == 'Windows' && '.exe' || '' }}
          init-shell: none
      - run: pipx run "cibuildwheel>=3,<4"
        env:
          CIBW_BEFORE_ALL_LINUX: cp /host${{ runner.temp }}/bin/micromamba /usr/local/bin
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.system }}
          path: wheelhouse/*.whl
