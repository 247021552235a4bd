"""The installed C API, from C that another compiler builds, from Python's ctypes, and from Go."""

import ctypes
import os
import re
import shlex
import shutil
import sys
import weakref
from pathlib import Path

import c_client
import numpy as np
import pytest
from building import ROOT, build, from_conda, run, thorough
from devices import open_device
from graphs import manual_model

import tilewright as tw

# Unlike a system's linker, conda's does not look for the C++ runtime, which Highway needs.
RUNTIME = f"-Wl,-rpath-link,{sys.prefix}/lib"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    run("cmake", "--install", ROOT / "build", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.glob("lib*/libtilewright_c.so"))


@pytest.fixture(scope="module")
def finding(library):
    """The environment in which pkg-config and the loader find it."""
    folder = library.parent
    return os.environ | {"PKG_CONFIG_PATH": f"{folder}/pkgconfig", "LD_LIBRARY_PATH": str(folder)}


def exports_of(file):
    return set(run("nm", "--dynamic", "--defined-only", "--format=just-symbols", file).split())


def test_the_libraries_export_nothing_else_and_carry_their_cpp_runtime(library):
    plugin = library.with_name("tilewright") / "libtilewright_ep.so"
    assert exports_of(library) == c_client.FUNCTIONS
    assert exports_of(plugin) == {"CreateEpFactories", "ReleaseEpFactory"}
    for file in (library, plugin):
        assert not re.search(r"libstdc\+\+|onnxruntime\.so", run("readelf", "--dynamic", file))


@pytest.mark.parametrize("kind", ["cpu", "webgpu", "cuda", "hip"])
def test_from_c_with_pkg_config(finding, kind):
    open_device(kind)
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "tilewright", env=finding))
    run("clang-22", *c_client.STRICT, c_client.SOURCE, *flags, RUNTIME, "-o", "client")
    c_client.write_models()
    assert run("./client", kind, env=finding).endswith(f"Tilewright {tw.__version__} passed\n")


def test_the_manuals_example_with_cmake(prefix):
    page = (ROOT / "docs/c.md").read_text()
    code, lines = (re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("c", "cmake"))
    Path("app.c").write_text(code)
    start = "cmake_minimum_required(VERSION 3.25)\nproject(user C)\nadd_executable(app app.c)\n"
    Path("CMakeLists.txt").write_text(start + lines)
    options = "-DCMAKE_C_COMPILER=clang-22", f"-DCMAKE_EXE_LINKER_FLAGS={RUNTIME}"
    build(".", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    Path("model.onnx").write_bytes(manual_model())
    assert run("build/app").endswith(re.search(r"// Prints (.*)", code)[1] + "\n")


@thorough
def test_from_go(finding):
    go = from_conda("go", "go-nocgo") / "bin/go"
    shutil.copy(Path(__file__).with_name("go_client.go"), ".")
    c_client.write_models()
    settings = finding | {"CGO_ENABLED": "1", "CC": f"clang-22 {RUNTIME} -Qunused-arguments"}
    printed = run(go, "run", "go_client.go", f"{c_client.NAME}.onnx", env=settings)
    assert printed.splitlines()[-2:] == ["true", "[11 22 17 30]"]


class Api:
    """Hands tensors to and from other libraries, in DLPack's capsules."""

    NAME, USED = b"dltensor_versioned", b"used_dltensor_versioned"

    def __init__(self, library):
        self.c, self.python = ctypes.CDLL(library), ctypes.PyDLL(None)
        self.c.tw_error_message.restype = ctypes.c_char_p
        self.python.PyCapsule_GetPointer.restype = ctypes.c_void_p
        self.python.PyCapsule_New.restype = ctypes.py_object
        self.cpu = self.make("tw_device_open", b"cpu", None)

    def call(self, name, *arguments):
        function = getattr(self.c, name)
        function.restype = ctypes.c_void_p
        if error := ctypes.c_void_p(function(*arguments)):
            code, message = self.c.tw_error_code(error), self.c.tw_error_message(error).decode()
            self.c.tw_error_release(error)
            raise RuntimeError(f"{tw.ErrorCode(code).name}: {message}")

    def make(self, name, *arguments):
        self.call(name, *arguments, ctypes.byref(result := ctypes.c_void_p()))
        return result

    def take(self, array):
        capsule = ctypes.py_object(array.__dlpack__(max_version=(1, 0)))
        managed = ctypes.c_void_p(self.python.PyCapsule_GetPointer(capsule, self.NAME))
        tensor = self.make("tw_tensor_from_dlpack", self.cpu, managed)
        self.python.PyCapsule_SetName(capsule, self.USED)
        return tensor

    def give(self, tensor):
        capsule = self.python.PyCapsule_New(
            self.make("tw_tensor_to_dlpack", tensor), self.NAME, None
        )
        methods = {"__dlpack__": lambda *_, **__: capsule, "__dlpack_device__": lambda _: (1, 0)}
        return np.from_dlpack(type("Lender", (), methods)())


@pytest.fixture(scope="module")
def api(library):
    return Api(library)


@pytest.mark.parametrize("dtype", list("?BbHhIiLlefd"))
def test_numpy_arrays_go_through_dlpack_with_no_copy(api, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype).transpose(2, 0, 1)[1:, :, ::-2]
    tensor = api.take(array)
    copy = np.empty(array.shape, dtype)
    api.call(
        "tw_tensor_read", tensor, ctypes.c_void_p(copy.ctypes.data), ctypes.c_size_t(copy.nbytes)
    )
    back = api.give(tensor)
    api.c.tw_tensor_release(tensor)
    assert np.array_equal(copy, array)
    assert back.__array_interface__ == array.__array_interface__


def test_memory_lives_until_its_last_borrower_lets_go(api):
    array = np.arange(3.0)
    alive, tensor = weakref.ref(array), api.take(array)
    back = api.give(tensor)
    api.c.tw_tensor_release(tensor)
    del array
    assert alive() is not None
    del back
    assert alive() is None


def test_what_dlpack_must_refuse(api):
    with pytest.raises(RuntimeError, match=r"UNSUPPORTED: .* code 5, 64 bits"):
        api.take(np.zeros(2, np.complex64))
    frozen = np.zeros((1, 2), np.float32)
    frozen.flags.writeable = False
    tensor = api.take(frozen)
    assert not api.give(tensor).flags.writeable
    c_client.write_models()
    model = api.make("tw_model_load", api.cpu, f"{c_client.NAME}.onnx".encode())
    x, y = (ctypes.byref(ctypes.c_char_p(name)) for name in (b"x", b"y"))
    one, both = ctypes.c_size_t(1), ctypes.byref(tensor)
    with pytest.raises(RuntimeError, match=r'INVALID_ARGUMENT: .*"y" is read-only'):
        api.call("tw_model_run", model, x, both, one, y, both, one, None, None)
