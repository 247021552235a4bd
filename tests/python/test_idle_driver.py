"""Runs the host's side of the CUDA back end with no GPU, on a driver that launches nothing."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Every other call only reports success.
DRIVER = """
#include <cstdlib>
#include <cstring>
extern "C" {
long launches = 0;
int cuDeviceGetCount(int* count) { return *count = 1, 0; }
int cuDeviceTotalMem_v2(size_t* bytes) { return *bytes = 1L << 32, 0; }
int cuDeviceGetAttribute(int* value, int name) {
  *value = name == 1 ? 1024 : name == 97 ? 65536 : name == 75 ? 8 : name == 76 ? 0 : 32;
  return 0;
}
int cuMemAlloc_v2(void** data, size_t bytes) { return *data = calloc(bytes, 1), 0; }
int cuMemFree_v2(void* data) { return free(data), 0; }
int cuMemcpyHtoDAsync_v2(void* to, void* from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuGetExportTable() { return 1; }  // For NVRTC, which then does without the driver.
int cuLaunchKernel() { return ++launches, 0; }
"""
PROGRAM = """
import ctypes, numpy as np, onnx.parser, tilewright as tw
source = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 18]>
    g (float[2] x, float[n] unused, int64[m] only_its_shape) => (float[k] y) {
        size = Shape(only_its_shape) tiled = Tile(x, size) y = Neg(tiled) }''')
model = tw.Model(source.SerializeToString(), "cuda")
x = np.ones(2, "f4")
for _ in range(3):
    y = model.run({"x": x, "unused": x, "only_its_shape": np.arange(3)})["y"].numpy()
print(y.shape, ctypes.c_long.in_dll(ctypes.CDLL("libcuda.so.1"), "launches").value > 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it stands in for libcuda.so.1")
def test_an_input_that_no_kernel_reads_needs_no_buffer(tmp_path):
    names = set(re.findall(r"\bcu[A-Z]\w+", (ROOT / "src/gpu/hip/api.h").read_text()))
    idle = "".join(f"int {name}() {{ return 0; }}\n" for name in names if f" {name}(" not in DRIVER)
    compiler = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-xc++", "-"]
    library = ["-Wl,-soname,libcuda.so.1", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run([*compiler, *library], input=f"{DRIVER}{idle}}}", text=True, check=True)
    settings = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "TILEWRIGHT_CACHE": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", PROGRAM], env=settings, text=True)
    assert said == "(6,) True\n"
