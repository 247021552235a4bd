"""Runs a job of web/bench/page.js in a new Chromium, which has no cache of any kind."""

import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

_FLAGS = """--headless --no-sandbox --no-first-run --remote-debugging-port=0
    --disable-background-networking --disable-component-update --enable-unsafe-webgpu
    --enable-webgpu-developer-features"""
# Headless on Linux, Chromium otherwise takes its software adapter, and has no f16 on NVIDIA.
_VULKAN_FLAGS = """--ignore-gpu-blocklist --enable-gpu --disable-gpu-sandbox --use-angle=vulkan
    --enable-features=Vulkan --enable-dawn-features=vulkan_enable_f16_on_nvidia"""
# Its software adapter otherwise takes no video, and draws on no canvas.
_SOFTWARE_FLAGS = "--enable-features=Vulkan --use-vulkan=swiftshader --use-angle=swiftshader"
# A host with no display may need this, but with it no WebGPU canvas is shown.
_NO_SURFACE = "--disable-vulkan-surface"
_PAGE = b'<!doctype html><script type="module" src="/web/bench/page.js"></script>'


class _Server(ThreadingHTTPServer):
    """Serves folders by the first part of the path, to an isolated page."""

    def __init__(self, folders: dict[str, Path]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folders = folders
        self.job = b""
        self.replies: queue.Queue[Any] = queue.Queue()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that is ended breaks its connections."""


class _Handler(SimpleHTTPRequestHandler):
    server: _Server

    def _send(self, body: bytes, kind: str) -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        if self.path == "/":
            self._send(_PAGE, "text/html")
        elif self.path == "/job":
            self._send(self.server.job, "application/json")
        else:
            super().do_GET()

    def do_POST(self) -> None:
        self.server.replies.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self._send(b"", "text/plain")

    def translate_path(self, path: str) -> str:
        first, _, rest = path[1:].partition("/")
        folder = self.server.folders.get(first)
        self.directory = str(folder)
        return super().translate_path(f"/{rest}") if folder else ""

    def end_headers(self) -> None:
        self.send_header("cross-origin-opener-policy", "same-origin")
        self.send_header("cross-origin-embedder-policy", "require-corp")
        self.send_header("cache-control", "no-store")
        super().end_headers()

    def copyfile(self, source: Any, outputfile: Any) -> None:
        self.connection.sendfile(source)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Chromium:
    def __init__(self, folders: dict[str, Path], software: bool) -> None:
        program = shutil.which(os.environ.get("TILEWRIGHT_CHROMIUM", "chromium"))
        if not program:
            sys.exit("chromium must be on the PATH, or TILEWRIGHT_CHROMIUM must name it")
        self._command = [program, *_FLAGS.split()]
        if sys.platform == "linux":
            self._command += (_SOFTWARE_FLAGS if software else _VULKAN_FLAGS).split()
        self._server = _Server(folders)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def run(self, job: dict[str, Any], seconds: float = 180, surface: bool = False) -> Any:
        """Any failure is a `RuntimeError`."""
        self._server.job, self._server.replies = json.dumps(job).encode(), queue.Queue()
        url = f"http://127.0.0.1:{self._server.server_port}/"
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
            process = subprocess.Popen(
                [
                    *self._command,
                    *([] if surface else [_NO_SURFACE]),
                    f"--user-data-dir={profile}",
                    url,
                ],
                env=os.environ | {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "1"},
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            try:
                reply = self._wait(process, time.monotonic() + seconds)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if "error" in reply:
            raise RuntimeError(" ".join(reply["error"].split())[:300])
        return reply["value"]

    def _wait(self, process: subprocess.Popen[bytes], deadline: float) -> Any:
        while time.monotonic() < deadline and process.poll() is None:
            try:
                return self._server.replies.get(timeout=0.5)
            except queue.Empty:
                continue
        return {"error": "Chromium ended" if process.poll() is not None else "it took too long"}
