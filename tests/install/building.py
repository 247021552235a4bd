"""Runs commands, and cross-compiles. The tools and builds for other systems stay in build/ports."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]
PORTS = ROOT / "build/ports"
JOBS = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))

thorough = pytest.mark.skipif(
    "TILEWRIGHT_THOROUGH" not in os.environ,
    reason="it fetches tools or builds the library again, which takes minutes",
)


def run(*command, env=None, cwd=None, status=0):
    done = subprocess.run(
        command,
        env=env,
        cwd=cwd,
        encoding="utf-8",
        errors="replace",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert done.returncode == status, done.stdout[-6000:]
    return done.stdout


def build(source, *options, folder="build"):
    strict = "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"
    run("cmake", "-S", source, "-B", folder, "-G", "Ninja", strict, *options)
    run("cmake", "--build", folder, "--parallel", JOBS)


def lock(name):
    """Tests run in several processes."""
    PORTS.mkdir(parents=True, exist_ok=True)
    return FileLock(PORTS / f"{name}.lock")


def once(name, make):
    """The folder that `make` fills."""
    folder = PORTS / name
    with lock(name):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / "complete").touch()
    return folder


def from_conda(name, *packages):
    conda = shutil.which("micromamba") or shutil.which("mamba") or "conda"
    create = conda, "create", "--yes", "--override-channels", "--channel", "conda-forge"
    return once(name, lambda folder: run(*create, "--prefix", folder, *packages))


def from_pypi(requirement, platform):
    install = sys.executable, "-m", "pip", "install", "--no-deps", "--platform", platform
    return once(
        f"{requirement}-{platform}", lambda folder: run(*install, "--target", folder, requirement)
    )


def wgpu_for(platform):
    """The option for its wgpu-native, in the version that a wheel is built with."""
    requirement = re.search(r"wgpu==[0-9.]+", (ROOT / "pyproject.toml").read_text())[0]
    return f"-DTILEWRIGHT_WGPU_DIR={from_pypi(requirement, platform)}/wgpu/resources"


def googletest_for(system, *cross):
    """The options for a GoogleTest that is built from Debian's source."""

    def make(folder):
        (folder / "lists/partial").mkdir(parents=True)
        for action in (["update"], ["download", "googletest"]):
            run("apt-get", "-o", f"Dir::State::Lists={folder}/lists", *action, cwd=folder)
        run("dpkg", "--extract", *folder.glob("*.deb"), folder)
        options = *cross, "-DBUILD_GMOCK=OFF", "--compile-no-warning-as-error"
        build(folder / "usr/src/googletest", *options, folder=folder / "build")
        run("cmake", "--install", folder / "build", "--prefix", folder)

    folder = once(f"googletest-{system}", make)
    # The tool environment's headers, which have another GoogleTest, would otherwise come first.
    headers = folder / "usr/src/googletest/googletest/include"
    return "-DTILEWRIGHT_TESTS=ON", f"-DGTest_ROOT={folder}", f"-DCMAKE_CXX_FLAGS=-I{headers}"


def cross_build(system, *options):
    """The folder of the build, which is installed in its `installed`."""
    folder = PORTS / system
    with lock(system):
        build(ROOT, "-DTILEWRIGHT_UNITY=ON", "-DTILEWRIGHT_EP=ON", *options, folder=folder)
        run("cmake", "--install", folder, "--prefix", folder / "installed")
    return folder
