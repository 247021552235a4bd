"""Compiles and links for macOS on arm64, with Zig's Clang and libc++. Nothing is run."""

import struct

import c_client
import pytest
from building import cross_build, from_conda, googletest_for, once, run, thorough, wgpu_for

pytestmark = thorough

TARGET = "-target aarch64-macos.13.3 -fno-sanitize=undefined"
PROGRAM = "_mh_execute_header"
MACH_O_64, ARM64 = 0xFEEDFACF, 0x100000C
HEADER_BYTES, LC_SYMTAB, EXTERNAL_IN_A_SECTION = 32, 2, 0x0F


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
        "-DCMAKE_CXX_FLAGS_RELEASE=-O0 -g0 -DNDEBUG",
    )
    wgpu = wgpu_for("macosx_11_0_arm64")
    return cross_build("macos", *cross, wgpu, *googletest_for("macos", *cross))


def exports_of(path):
    """The names that a 64-bit Mach-O file for arm64 defines for others."""
    data = path.read_bytes()
    assert struct.unpack_from("<II", data) == (MACH_O_64, ARM64), path.name
    at = HEADER_BYTES
    while (command := struct.unpack_from("<II", data, at))[0] != LC_SYMTAB:
        at += command[1]
    start, count, names = struct.unpack_from("<III", data, at + 8)
    symbols = struct.iter_unpack("<IB11x", data[start : start + 16 * count])
    return {
        data[names + name + 1 : data.index(0, names + name)].decode()
        for name, kind in symbols
        if kind == EXTERNAL_IN_A_SECTION
    }


def test_the_programs_link(built):
    for program in ("installed/bin/tilewright", "tests/tilewright_tests"):
        assert PROGRAM in exports_of(built / program)


def test_the_libraries_export_their_interfaces(built):
    libraries = built / "installed/lib"
    plugin = {"CreateEpFactories", "ReleaseEpFactory"}
    for name, functions in {"c": c_client.FUNCTIONS, "ep": plugin}.items():
        exports = exports_of(next(libraries.rglob(f"libtilewright_{name}.dylib")))
        assert exports >= functions
        assert not [symbol for symbol in exports if symbol.startswith("_ZN10tilewright")]


def test_a_c_program_links(zig, built, tmp_path):
    flags = f"-I{built}/installed/include", f"-L{built}/installed/lib", "-ltilewright_c"
    run(zig / "cc", *c_client.STRICT, c_client.SOURCE, *flags, "-o", tmp_path / "client")
    assert PROGRAM in exports_of(tmp_path / "client")
