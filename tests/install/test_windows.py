"""Builds for Windows with MinGW, and runs the programs under Wine, with WebGPU on lavapipe."""

import re
from pathlib import Path

import c_client
import numpy as np
import onnx
import pytest
from building import cross_build, from_pypi, googletest_for, run, thorough, wgpu_for
from c_client import NAME
from wine import mingw, wine, write_dll

pytestmark = thorough


@pytest.fixture(scope="module")
def built():
    cross = (
        "-DCMAKE_SYSTEM_NAME=Windows",
        "-DCMAKE_SYSTEM_PROCESSOR=AMD64",
        f"-DCMAKE_CXX_COMPILER={mingw('g++')}",
        f"-DCMAKE_C_COMPILER={mingw('gcc')}",
        f"-DCMAKE_RC_COMPILER={mingw('windres')}",
        "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG",
        "-DCMAKE_EXE_LINKER_FLAGS=-static",
    )
    return cross_build("windows", *cross, wgpu_for("win_amd64"), *googletest_for("windows", *cross))


@pytest.fixture(scope="module")
def installed(built):
    return built / "installed"


def on_windows(path):
    return f"Z:{Path(path).resolve()}".replace("/", "\\")


def test_the_cpp_tests(built):
    # With NVIDIA's own compiler for Windows. AMD's is in no registry.
    (nvrtc,) = from_pypi("nvidia-cuda-nvrtc==13.0.88", "win_amd64").rglob("nvrtc64_130_0.dll")
    report = wine(
        built / "bin/tilewright_tests.exe",
        "--gtest_filter=-*/gfx*",
        TILEWRIGHT_REQUIRE="webgpu",
        TILEWRIGHT_STRIDE="5",
        WINEPATH=on_windows(nvrtc.parent),
    )
    for test in ("convolutions_on_cpu", "convolutions_on_webgpu", "sm_80"):
        assert re.search(rf"OK \] \S+/{test} ", report)


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_the_command_with_paths_beyond_any_code_page(installed, device):
    """The weights are in a file of their own, which is mapped."""
    Path(NAME).mkdir()
    model, weights = c_client.affine_model(), np.float32([[1, 2], [3, 4]])
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "w"))
    apart = {"save_as_external_data": True, "location": f"{NAME}.data", "size_threshold": 0}
    onnx.save(model, f"{NAME}/{NAME}.onnx", **apart)
    np.save(f"{NAME}/x.npy", x := np.float32([[1, 0], [1, 2], [-3, 5]]))
    command = installed / "bin/tilewright.exe", "run", f"{NAME}\\{NAME}.onnx", "--device", device
    command += "--input", f"x={NAME}\\x.npy", "--output", f"{NAME}\\sortie é"
    for _ in range(2):  # The second run replaces the first one's files.
        assert f"{NAME}\\sortie é\\y.npy" in wine(*command)
    assert np.array_equal(np.load(f"{NAME}/sortie é/y.npy"), x @ weights + [10, 20])
    Path(f"{NAME}/{NAME}.data").unlink()
    assert re.search(f'{NAME}.data": File not found', wine(*command, status=1))


def test_the_cache_folder(installed):
    c_client.write_models()
    command = installed / "bin/tilewright.exe", "tune", f"{NAME}.onnx", "--device", "cpu"
    assert "\\AppData\\Local\\tilewright\\tuning\\" in wine(*command)
    wine(*command, TILEWRIGHT_CACHE=on_windows(NAME))
    (stored,) = Path(NAME, "tuning").iterdir()
    assert stored.read_bytes().startswith(b"tilewright tuning 1\n")
    stored.write_text("damaged")
    assert f"{NAME}\\tuning\\{stored.name}" in wine(*command, TILEWRIGHT_CACHE=on_windows(NAME))
    assert stored.read_bytes().startswith(b"tilewright tuning 1\n")


def test_the_vendors_drivers_are_looked_for_by_their_windows_names(installed):
    command = installed / "bin/tilewright.exe", "devices"
    missing = wine(*command)
    assert "nvcuda.dll" in missing
    assert "amdhip64_7.dll" in missing
    for name in ("nvcuda.dll", "amdhip64_6.dll"):
        write_dll(name, "__declspec(dllexport) void nothing(void) {}")
    found = wine(*command)
    assert "it has no cuInit" in found
    assert "it has no hipInit" in found


def exports_of(dll):
    table = run(mingw("objdump"), "-p", dll).split("[Ordinal/Name Pointer] Table")[1]
    return {line.split()[-1] for line in table.split("\n\n")[0].splitlines()[2:]}


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_the_c_api(installed, device):
    assert exports_of(installed / "bin/tilewright_c.dll") == c_client.FUNCTIONS
    flags = f"-I{installed}/include", f"-L{installed}/lib", "-ltilewright_c"
    run(mingw("gcc"), *c_client.STRICT, c_client.SOURCE, *flags, "-o", "client.exe")
    c_client.write_models()
    assert "passed" in wine("client.exe", device, WINEPATH=on_windows(installed / "bin"))


@pytest.mark.parametrize("device", ["cpu", "webgpu:0"])
def test_the_plugin_under_microsofts_build_of_onnx_runtime(built, installed, device):
    plugin = installed / "bin/tilewright_ep.dll"
    assert exports_of(plugin) == {"CreateEpFactories", "ReleaseEpFactory"}
    (runtime,) = from_pypi("onnxruntime==1.32.0", "win_amd64").rglob("onnxruntime.dll")
    headers = re.search("TILEWRIGHT_ORT_HEADERS:PATH=(.*)", (built / "CMakeCache.txt").read_text())
    source = Path(__file__).with_name("ort_client.cpp")
    flags = "-std=c++20", "-static", "-municode", f"-I{headers[1]}"
    run(mingw("g++"), *flags, source, runtime, "-o", "client.exe")
    c_client.write_models()
    arguments = on_windows(plugin), f"{NAME}.onnx", device
    printed = wine("client.exe", *arguments, WINEPATH=on_windows(runtime.parent))
    assert printed.split()[-4:] == ["11", "22", "17", "30"]
