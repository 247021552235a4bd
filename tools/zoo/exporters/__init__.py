"""Tiny random models of many architectures, as the exporters that people use write them.

Each exporter runs in a process of its own, since they need different versions of Transformers.
"""

import os
import subprocess
import sys
from pathlib import Path

from ..files import cached

PACKAGES = {
    "genai": ["onnxruntime-genai==0.18.0", "peft==0.18.1", "accelerate==1.12.0"],
    "optimum": [
        "optimum==2.1.0",
        "optimum-onnx==0.1.0",
        "transformers==4.57.6",
        "huggingface_hub==0.36.0",
        "tokenizers==0.22.1",
        "requests==2.32.5",
        "urllib3==2.5.0",
        "charset_normalizer==3.4.4",
    ],
}


def _installed(exporter: str) -> Path:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    return cached(
        f"exporters/{exporter}/packages",
        lambda target: subprocess.run([*pip, "--target", target, *PACKAGES[exporter]], check=True),
    )


def exported(exporter: str, names: list[str]) -> Path:
    """The folder that holds a folder for each of these architectures."""
    packages = _installed(exporter)
    if missing := [name for name in names if not (packages.parent / name).exists()]:
        paths = os.pathsep.join([str(packages), str(Path(__file__).parents[2])])
        command = [sys.executable, "-m", f"{__name__}.with_{exporter}", *missing]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, check=True)
    return packages.parent
