"""The case table's kernels in Metal's and Direct3D's languages, by naga, which wgpu uses."""

import re
import shutil
from pathlib import Path

import pytest
from building import ROOT, from_conda, from_pypi, once, run, thorough
from wine import mingw, wine

pytestmark = thorough


@pytest.fixture(scope="module")
def naga():
    def install(folder):
        cargo = shutil.which("cargo") or from_conda("rust", "rust") / "bin/cargo"
        run(cargo, "install", "--locked", "--debug", "--root", folder, "naga-cli@30")

    return shutil.which("naga") or once("naga", install) / "bin/naga"


@pytest.fixture(scope="module")
def kernels():
    """Those that wgpu is given: it has no matrix units, and takes subgroups with no directive."""
    run(ROOT / "build/tests/tilewright_tests", "--gtest_filter=Shaders.*")
    shaders = (ROOT / "build/shaders/table.wgsl").read_text().split("\f")[:-1]
    kept = [s.removeprefix("enable subgroups;\n") for s in shaders if "subgroup_matrix" not in s]
    assert len(kept) > 500
    return kept


def test_metal(naga, kernels):
    """Apple's compiler runs only on its systems, so the result is held to Metal's limits."""
    for kernel in kernels:
        Path("k.wgsl").write_text(kernel)
        run(naga, "--metal-version", "2.3", "k.wgsl", "k.metal")
        metal = Path("k.metal").read_text()
        (parameters,) = re.findall(r"kernel void \w+\((.*?)\n\) {", metal, re.S)
        assert 2 <= len(re.findall(r", (device|constant) ", parameters)) <= 31
        assert not re.search(r"\b(double|long double)\b", metal)


def test_hlsl_compiles_with_dxc(naga, kernels):
    for number, kernel in enumerate(kernels):
        Path("k.wgsl").write_text(kernel)
        run(naga, "--shader-model", "60", "k.wgsl", f"{number}.hlsl")
    Path(f"{len(kernels)}.hlsl").write_text("[numthreads(1, 1, 1)] void main() { nonsense(); }")
    # Microsoft publishes its compiler inside this package.
    (dxc,) = from_pypi("onnxruntime-ep-webgpu==0.4.0", "win_amd64").rglob("dxcompiler.dll")
    source = Path(__file__).with_name("compile_hlsl.cpp")
    run(mingw("g++"), "-std=c++20", "-static", source, "-o", "compile.exe")
    report = wine("compile.exe", f"Z:{dxc}".replace("/", "\\"))
    assert "undeclared identifier 'nonsense'" in report
    # These few were planned for a device with 48 KiB, which Direct3D never reports.
    too_large = re.findall(r"Shared Memory storage is (\d+), exceeded 32768", report)
    assert len(too_large) < len(kernels) / 50 and all(int(size) <= 48 * 1024 for size in too_large)
    assert report.splitlines()[-1] == f"{len(kernels) - len(too_large)} passed", report[:6000]
