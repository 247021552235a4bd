"""Compiles programs for Windows, and runs them."""

import os
import shutil
from pathlib import Path

from building import from_conda, lock, once, run

# Rust's standard library, in wgpu-native, needs this from a DLL that Debian's Wine 8 lacks.
RANDOM_BYTES = """#include <windows.h>
BOOLEAN NTAPI SystemFunction036(void*, ULONG);
__declspec(dllexport) BOOL ProcessPrng(BYTE* to, SIZE_T n) { return SystemFunction036(to, n); }"""


def mingw(tool):
    return from_conda("mingw", "gxx_impl_win-64=15") / f"bin/x86_64-w64-mingw32-{tool}"


def write_dll(path, source):
    Path(f"{path}.c").write_text(source)
    run(mingw("gcc"), "-shared", f"{path}.c", "-o", path)


def _in_prefix(prefix, *command, status=0, **variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TILEWRIGHT", "XDG"))}
    settings = {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
    # Without .NET and a browser, which it would offer to download; Direct3D 12, for which its
    # compiler has no compute shaders; or the debugger, which would wait for a click.
    settings["WINEDLLOVERRIDES"] = "mscoree,mshtml,d3d12,winedbg.exe="
    # Or else asking DXGI for the GPUs, as ONNX Runtime does, leaves lavapipe unable to start.
    settings["WINE_D3D_CONFIG"] = "renderer=no3d"
    # Wine reaches Vulkan through its display driver. Its server must not outlive that display.
    script = 'wine "$@"; status=$?; wineserver -w; exit $status'
    with lock("wine-server"):
        return run(
            *("xvfb-run", "--auto-servernum", "sh", "-c", script, "sh", *command),
            env=inherited | settings | variables,
            status=status,
        )


def _make_prefix(prefix):
    if not shutil.which("wine") or not shutil.which("xvfb-run"):
        apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
        run(*apt, "update")
        packages = "wine", "wine64", "libvulkan1", "xvfb", "xauth"
        run(*apt, "install", "--yes", "--no-install-recommends", *packages)
    _in_prefix(prefix, "wineboot", "--init")
    if not (dll := prefix / "drive_c/windows/system32/bcryptprimitives.dll").exists():
        write_dll(dll, RANDOM_BYTES)


def wine(*command, **settings):
    """Its output. The settings are the `status` that is expected, and environment variables."""
    return _in_prefix(once("wine", _make_prefix), *command, **settings)
