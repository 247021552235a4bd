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

import numpy as np
from numpy.typing import NDArray

from zoo import trials

from . import generation, workloads
from .chromium import Chromium
from .kernels import OURS
from .report import Figures, Sheet
from .timing import Method
from .workloads import NEW_TOKENS, Workload

_WEB = Path(__file__).parents[2] / "web"
_OURS = "/web/dist/onnxruntime/index.js"
_OWN_API = "/web/dist/index.js"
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
    f"{OURS} tuning": {"module": _OWN_API, "tunes": True},
    f"{OURS} tuning, as a Mali": {
        "module": _OWN_API,
        "tunes": True,
        "passesFor": {"vendor": "arm", "architecture": "valhall", "description": ""},
    },
    _WLLAMA: {"module": "/web/node_modules/@wllama/wllama/esm/index.js"},
}
_MODELS = [name for name in workloads.ALL if name != "Whisper-tiny decoder"]  # No cross-attention.
# The others would take minutes there.
_ON_WASM: tuple[str, ...] = ("ResNet-50", "MobileNetV2", "MiniLM 1x128", workloads.SENTENCES)
_ON_WASM += ("MiniLM 1x16 int8", "MiniLM 1x128 int8", "BERT 1x512 int8", "GPT-2 int8")
_ON_WASM += ("ResNet-18 int8", "MobileNetV2 int8", "SmolLM2 4-bit", "MiniLM 1x128 f16", "GPT-2 f16")
_TUNED = ("ResNet-50", "MiniLM 1x128", "Whisper-base encoder f16")
# From a camera's frame to a canvas. Each has the channels of its model's result.
_VIDEOS = {"Video filter": 3, "Video mask": 1}
# Of the model's images. A software adapter takes many seconds for a frame of the larger.
_VIDEO_SIDE, _SOFTWARE_VIDEO_SIDE = 640, 96
_FRAME_HEIGHT, _FRAME_WIDTH = 720, 1280
_FRAMES = 4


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


def _write_unet(path: Path, side: int, channels: int) -> None:
    """A small U-Net with seeded weights, as a segmenter of video has."""
    import onnx
    from onnx import helper, numpy_helper

    random = np.random.default_rng(0)
    nodes: list[Any] = []
    weights: dict[str, NDArray[Any]] = {"twice": np.array([1, 1, 2, 2], np.float32)}

    def add(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [f"x{len(nodes)}"], **attributes))
        return f"x{len(nodes) - 1}"

    def conv(x: str, before: int, after: int, stride: int = 1) -> str:
        name = f"w{len(weights)}"
        values = random.standard_normal((after, before, 3, 3)) * (2 / (9 * before)) ** 0.5
        weights[name] = values.astype(np.float32)
        return add("Conv", x, name, pads=[1] * 4, strides=[stride] * 2)

    def doubled(x: str) -> str:
        return add("Resize", x, "", "twice", mode="linear")

    x, skips = "image", []
    for before, after in itertools.pairwise((3, 16, 32, 64, 128)):
        skips.append(x := add("Relu", conv(x, before, after, 2)))
    skips.pop()
    for before, after in itertools.pairwise((128, 64, 32, 16)):
        x = add("Add", doubled(add("Relu", conv(x, before, after))), skips.pop())
    result = add("Sigmoid", doubled(conv(x, 16, channels)))
    ends = [
        [helper.make_tensor_value_info(name, 1, (1, depth, side, side))]
        for name, depth in (("image", 3), (result, channels))
    ]
    constants = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "unet", *ends, constants)
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)


def _scene(frame: int, height: int, width: int) -> NDArray[Any]:
    """Planes of R, G and B from 0 to 1. They are smooth, so that any resizing gives the same."""
    y, x = np.meshgrid(*((np.arange(n) + 0.5) / n for n in (height, width)), indexing="ij")
    waves = [np.sin(across * x + down * y + frame) for across, down in ((9, 2), (-4, 7), (3, -8))]
    return np.asarray(0.5 + 0.4 * np.stack(waves), np.float32)


def _i420(frame: int) -> NDArray[Any]:
    """As a camera gives it: BT.709 in limited range, with the chroma at half the size."""
    luma = np.array([0.2126, 0.7152, 0.0722])
    whole, half = (_scene(frame, _FRAME_HEIGHT // n, _FRAME_WIDTH // n) for n in (1, 2))
    planes = [16 + 219 * np.tensordot(luma, whole, 1)]
    planes += [128 + 112 * (half[i] - np.tensordot(luma, half, 1)) / (1 - luma[i]) for i in (2, 0)]
    return np.concatenate([plane.ravel() for plane in planes]).round().astype(np.uint8)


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
        self._is_software: bool = adapter["isSoftware"]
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

    def _shows_canvases(self) -> bool:
        """Whether Chromium, given a surface, has the same adapter and shows what that draws."""
        try:
            found = self._chromium.run({"describe": True, "canvas": True}, 30, surface=True)
        except RuntimeError:
            return False
        return bool(found["name"] == self.hardware and found["showsCanvas"])

    def _video_rows(self, title: str, is_shown: bool) -> Iterator[tuple[str, Figures]]:
        path = self._files / f"{next(self._numbers)}.onnx"
        side = _SOFTWARE_VIDEO_SIDE if self._is_software else _VIDEO_SIDE
        _write_unet(path, side, _VIDEOS[title])
        run = trials.onnx_runtime(path)
        images = (_scene(frame, side, side)[None] for frame in range(_FRAMES))
        results = [next(iter(run({"image": image}).values())) for image in images]
        video = {
            "width": _FRAME_WIDTH,
            "height": _FRAME_HEIGHT,
            "frames": [self._array(_i420(frame)) for frame in range(_FRAMES)],
            "expected": [self._array(result) for result in results],
        }
        timing = {"seconds": self._method.seconds, "rounds": self._method.rounds}
        job, sheet = (
            {"model": self._link(path), "video": video} | timing,
            Sheet(f"{title} {side}x{side}"),
        )
        for name, settings in self._contestants.items():
            if name == _WLLAMA or "experimental" in settings or "tunes" in settings:
                continue
            # onnxruntime-web's interface has no way to draw from the GPU, so we use our own.
            routes: dict[str, dict[str, Any]] = {name: {"module": _OWN_API, "isOurs": True}}
            if not name.startswith(OURS):
                routes = {
                    f"{name}, {x} canvas": {"scalesOnCpu": x == "CPU"} for x in ("CPU", "GPU")
                }
            for label, route in routes.items():
                try:
                    sheet.add(label, self._chromium.run(job | settings | route, surface=is_shown))
                except RuntimeError as error:
                    sheet.absent[label] = str(error)
        where = "in Chromium" if is_shown else "in a Chromium that shows no WebGPU canvas"
        for measure, row in sheet.rows():
            yield f"{where}, {measure}", row

    def _rows(self, workload: Workload) -> Iterator[tuple[str, Figures]]:
        job, sheet = self._job(workload), Sheet(workload.name)
        for name, settings in self._contestants.items():
            if settings.get("provider") == "wasm" and workload.name not in _ON_WASM:
                continue
            if "tunes" in settings and workload.name not in _TUNED:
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
        videos = [name for name in _VIDEOS if re.search(match, name)]
        is_shown = bool(videos) and self._shows_canvases()
        for name in videos:
            print(f"[{time.monotonic() - began:.0f} s] {name}", file=sys.stderr, flush=True)
            yield from self._video_rows(name, is_shown)
