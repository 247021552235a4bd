"""Installs Tilewright as a new user would, in an empty folder outside the checkout."""

import os
import re
import sys
import zipfile
from pathlib import Path

from building import ROOT, build, cross_build, from_conda, googletest_for, run, thorough
from graphs import manual_model

TOOLS = Path(sys.prefix)
EXAMPLES = [
    code
    for page in ("README.md", "docs/cpp.md")
    for code in re.findall(r"```cpp\n(#include.*?)```", (ROOT / page).read_text(), re.S)
]
# The caller's environment, less the project's tools.
PLAIN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("CONDA_PREFIX", "CMAKE", "CXX", "PYTHON"))
} | {"PATH": os.pathsep.join(p for p in os.get_exec_path() if not Path(p).is_relative_to(ROOT))}


def use_from_cmake(finding, *options):
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(user CXX)", finding]
    for i, code in enumerate(EXAMPLES):
        Path(f"{i}.cpp").write_text(code)
        lines += [
            f"add_executable(example{i} {i}.cpp)",
            f"target_link_libraries(example{i} tilewright::tilewright)",
        ]
    Path("CMakeLists.txt").write_text("\n".join(lines))
    build(".", *options)
    Path("model.onnx").write_bytes(manual_model())
    outputs = [run(f"build/example{i}") for i in range(len(EXAMPLES))]
    assert outputs == [re.search(r"// Prints (.*)", code)[1] + "\n" for code in EXAMPLES]


def test_find_package():
    run("cmake", "--install", ROOT / "build", "--prefix", "first")
    prefix = Path("first").rename("moved").resolve()
    use_from_cmake("find_package(tilewright 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "cpu" in run(prefix / "bin/tilewright", "devices")
    assert (prefix / "share/doc/tilewright/licenses/NOTICE").exists()


def test_the_headers_include_only_each_other_and_the_standard_library():
    for header in (ROOT / "include/tilewright").iterdir():
        for name in re.findall(r"#include (\S+)", header.read_text()):
            assert re.fullmatch(r'<[a-z_]+(\.h)?>|"tilewright/\w+\.h"', name)


@thorough
def test_add_subdirectory_with_clang():
    """With no unity build, so each file must compile alone."""
    use_from_cmake(
        f"add_subdirectory({ROOT} tilewright)",
        "-DCMAKE_CXX_COMPILER=clang++-22",
        "-DTILEWRIGHT_TOOLS=ON",
    )


def use_from_python(requirement):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", requirement, env=PLAIN)
    assert "onnx" not in run("venv/bin/pip", "list", env=PLAIN)
    program = """import tilewright as tw, tilewright.onnxruntime
print(tw.transpose(tw.asarray([[1, 2]], 'webgpu')).numpy().tolist())"""
    assert run("venv/bin/python", "-c", program, env=PLAIN).endswith("[[1], [2]]\n")
    assert run("venv/bin/tilewright", "--version", env=PLAIN).startswith("tilewright 0.")
    for library in Path("venv").glob("lib/*/site-packages/tilewright/*.so"):
        assert not re.search(f"{TOOLS}|not found", run("ldd", library, env=PLAIN))
    run("venv/bin/pip", "install", "onnx", "onnxruntime", env=PLAIN)
    checked = run("venv/bin/python", Path(__file__).with_name("installed_wheel.py"), env=PLAIN)
    assert "webgpu:0 passed" in checked


@thorough
def test_pip_installs_the_last_commit_with_the_systems_compiler():
    use_from_python(f"git+file://{ROOT}")


@thorough
def test_a_wheel_carries_what_it_needs():
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", ".", ROOT)
    (wheel,) = Path().glob("*.whl")
    names = "\n".join(zipfile.ZipFile(wheel).namelist())
    for part in (
        "py.typed",
        "_native.pyi",
        "_generated.py",
        "libhwy.so.1",
        "libwgpu_native",
        "libtilewright_ep.so",
        "licenses/NOTICE",
    ):
        assert f"tilewright/{part}" in names
    for library in ("libhwy", "fmt", "cli11", "nlohmann_json", "nanobind", "onnxruntime-cpp"):
        assert f"tilewright/licenses/{library}/" in names
    use_from_python(wheel)


@thorough
def test_a_cpu_only_build_for_aarch64_passes_under_qemu():
    packages = "gxx_impl_linux-aarch64=15", "sysroot_linux-aarch64=2.28", "qemu-execve-aarch64"
    tools = from_conda("aarch64-tools", *packages)
    cross = (
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        f"-DCMAKE_CXX_COMPILER={tools}/bin/aarch64-conda-linux-gnu-g++",
        f"-DCMAKE_C_COMPILER={tools}/bin/aarch64-conda-linux-gnu-gcc",
        "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG",
        "-DCMAKE_EXE_LINKER_FLAGS=-static-libstdc++ -static-libgcc",
    )
    off = (f"-DTILEWRIGHT_{part}=OFF" for part in ("WEBGPU", "CUDA", "HIP", "TOOLS", "EP"))
    built = cross_build("aarch64", *cross, *off, *googletest_for("aarch64", *cross))
    emulator = next(tools.glob("bin/qemu*aarch64"))
    sysroot = tools / "aarch64-conda-linux-gnu/sysroot"
    report = run(emulator, "-L", sysroot, built / "tests/tilewright_tests")
    assert "OK ] Table.MatchesTheReference/convolutions_on_cpu " in report
