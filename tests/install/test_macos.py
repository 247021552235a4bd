"""Compiles and links for macOS on arm64, with Zig's Clang and libc++. Nothing is run."""

import struct

import c_client
import pytest
from building import cross_build, from_conda, googletest_for, once, run, thorough, wgpu_for

pytestmark = thorough

TARGET = "-target aarch64-macos.13.3"


@pytest.fixture(scope="module")
def zig():
    """A folder with a program for each of its tools."""

    def write(folder):
        folder.mkdir()
        program = from_conda("zig", "zig=0.15") / "bin/zig"
        for tool, options in {"cc": TARGET, "c++": TARGET, "ar": "", "ranlib": ""}.items():
            (folder / tool).write_text(f'#!/bin/sh\nexec "{program}" {tool} {options} "$@"\n')
            (folder / tool).chmod(0o755)

    return once("zig-tools", write)


@pytest.fixture(scope="module")
def built(zig):
    cross = (
        "-DCMAKE_SYSTEM_NAME=Darwin",
        "-DCMAKE_SYSTEM_PROCESSOR=arm64",
        f"-DCMAKE_C_COMPILER={zig}/cc",
        f"-DCMAKE_CXX_COMPILER={zig}/c++",
        f"-DCMAKE_AR={zig}/ar",
        f"-DCMAKE_RANLIB={zig}/ranlib",
        "-DCMAKE_INSTALL_NAME_TOOL=false",
        "-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON",
        "-DCMAKE_CXX_FLAGS_RELEASE=-O0 -g0 -fno-sanitize=undefined -DNDEBUG",
    )
    wgpu = wgpu_for("macosx_11_0_arm64")
    return cross_build("macos", *cross, wgpu, *googletest_for("macos", *cross))
