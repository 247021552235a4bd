"""The section on browsers: one program, on us and on onnxruntime-web, in Chromium."""

import itertools
import json
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from . import generation, workloads
from .chromium import Chromium
from .kernels import OURS
from .report import Figures, Sheet
from .timing import Method
from .workloads import NEW_TOKENS, Workload

_WEB = Path(__file__).parents[2] / "web"
_OURS = "/web/dist/onnxruntime/index.js"
_PEER = "/web/node_modules/onnxruntime-web/dist/ort.{}.bundle.min.mjs"
_WLLAMA = "wllama"
_CONTESTANTS: dict[str, dict[str, Any]] = {
    f"{OURS} webgpu": {"module": _OURS, "provider": "webgpu"},
    "ORT Web": {"module": _PEER.format("jspi"), "provider": "webgpu"},
    f"{OURS} webgpu (experimental)": {"module": _OURS, "provider": "webgpu", "experimental": True},
    "ORT Web (experimental)": {
        "module": _PEER.format("jspi"),
        "provider": "webgpu",
        "experimental": True,
    },
    f"{OURS} wasm (CPU)": {"module": _OURS, "provider": "wasm"},
    "ORT Web (CPU)": {"module": _PEER.format("wasm"), "provider": "wasm"},
    _WLLAMA: {"module": "/web/node_modules/@wllama/wllama/esm/index.js"},
}
_MODELS = [name for name in workloads.ALL if name != "Whisper-tiny decoder"]  # No cross-attention.
# The others would take minutes there.
_ON_WASM = ("ResNet-50", "MobileNetV2", "MiniLM 1x128", "MiniLM 1x128 int8", workloads.SENTENCES)


def versions() -> dict[str, str]:
    files = {
        name: _WEB / "node_modules" / name / "package.json"
        for name in ("onnxruntime-web", "@wllama/wllama")
    }
    return {
        name: json.loads(file.read_text())["version"]
        for name, file in files.items()
        if file.exists()
    }


class Browser:
    def __init__(self, method: Method, peers: bool, contestants: str, software: bool) -> None:
        self._method = method
        self._contestants = {
            name: settings
            for name, settings in _CONTESTANTS.items()
            if re.search(contestants, name) and (peers or name.startswith(OURS))
        }
        self._scratch = tempfile.TemporaryDirectory()
        self._files = Path(self._scratch.name)
        self._numbers = itertools.count()
        self._chromium = Chromium({"web": _WEB, "files": self._files}, software)
        adapter = self._chromium.run({"describe": True})
        if adapter["isSoftware"] and not software:
            sys.exit(f"Chromium offers only {adapter['name']}; give --software to time that")
        self.hardware: str = adapter["name"]

    def _link(self, path: Path) -> str:
        name = str(next(self._numbers))
        (self._files / name).symlink_to(path.resolve())
        return f"/files/{name}"

    def _array(self, array: NDArray[Any]) -> dict[str, Any]:
        name = str(next(self._numbers))
        array.tofile(self._files / name)
        return {"url": f"/files/{name}", "type": array.dtype.name, "dims": array.shape}

    def _sample(self, inputs: dict[str, NDArray[Any]], expected: NDArray[Any]) -> dict[str, Any]:
        feeds = {name: self._array(array) for name, array in inputs.items()}
        return {"feeds": feeds, "expected": self._array(expected)}

    def _job(self, workload: Workload) -> dict[str, Any]:
        job = {
            "model": self._link(workload.path),
            "tolerance": workload.tolerance,
            "first": self._sample(workload.inputs, workload.expected),
            "series": [self._sample(*sample) for sample in workload.series],
            "seconds": self._method.seconds,
            "rounds": self._method.rounds,
            "titles": {
                "tokens": generation.TOKENS,
                "prompt": generation.PROMPT,
                "sentence": generation.SENTENCE,
            },
        }
        if decoding := workload.decoding:
            job["decoding"] = {
                "prompts": decoding.prompts,
                "tokens": decoding.tokens[0].tolist(),
                "count": NEW_TOKENS,
                "warmUp": generation.WARM_UP_TOKENS,
                "logits": {length: self._array(x) for length, x in decoding.logits.items()},
            }
        return job

    def _rows(self, workload: Workload) -> Iterator[tuple[str, Figures]]:
        job, sheet = self._job(workload), Sheet(workload.name)
        for name, settings in self._contestants.items():
            if settings.get("provider") == "wasm" and workload.name not in _ON_WASM:
                continue
            if name == _WLLAMA and workload.path.stem != "llama_1b":
                continue
            try:
                if name == _WLLAMA:
                    from zoo import gguf_file

                    settings = settings | {"gguf": self._link(gguf_file.path(workload.path))}
                sheet.add(name, self._chromium.run(job | settings))
            except (RuntimeError, ImportError) as error:
                sheet.absent[name] = str(error)
        for title, row in sheet.rows():
            yield f"in Chromium, {title}", row

    def measure(self, match: str) -> Iterator[tuple[str, Figures]]:
        """Each row as it is measured, with the title of its table."""
        prepared = workloads.prepare([x for x in _MODELS if re.search(match, x)])
        began = time.monotonic()
        for name, workload in prepared.items():
            print(f"[{time.monotonic() - began:.0f} s] {name}", file=sys.stderr, flush=True)
            if isinstance(workload, str):
                yield "not built", Figures(name, absent={"Building": workload})
            else:
                yield from self._rows(workload)
