"""Runs Optimum's exporter with its default options, and keeps its sample inputs."""

import sys
from pathlib import Path

import numpy as np
import transformers
from optimum.exporters.onnx import onnx_export_from_model
from optimum.exporters.tasks import TasksManager

from ..exporting import seeded
from ..files import cached
from .optimum_table import ARCHITECTURES


def _export(name: str, target: Path) -> None:
    task, settings = ARCHITECTURES[name]
    config = transformers.AutoConfig.for_model(name, **settings)
    if name == "dinov2":  # Its sample input takes its size from a saved processor.
        transformers.BitImageProcessor().save_pretrained(target)
        config.name_or_path = target
    kind = TasksManager.get_model_class_for_task(task, model_type=name)
    network = seeded(lambda: kind.from_config(config))
    onnx_export_from_model(network, target, task=task, do_validation=False)
    if not task.endswith("-with-past"):
        describe = TasksManager.get_exporter_config_constructor("onnx", network, task)
        inputs = describe(config).generate_dummy_inputs("np", batch_size=3, sequence_length=21)
        np.savez(target / "inputs.npz", **inputs)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        cached(f"exporters/optimum/{name}", lambda target: _export(name, target))  # noqa: B023
