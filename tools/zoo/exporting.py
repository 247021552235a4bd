"""Makes PyTorch networks with seeded weights, and exports functions of them."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch


def seeded(make: Callable[[], Any]) -> Any:
    torch.manual_seed(0)
    network = make().eval().requires_grad_(False)
    # Biases and scales start as zeros and ones, which would hide faults and be merged on export.
    for parameter in network.parameters():
        if parameter.ndim == 1:
            parameter += 0.05 * torch.randn_like(parameter)
    return network


class _Traced(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any, function: Callable[..., Any]) -> None:
        super().__init__()
        self.network = network
        self.forward = function


def export(
    network: Any,
    function: Callable[..., Any],
    target: Path,
    inputs: dict[str, Any],
    outputs: list[str],
    open_axes: dict[str, dict[int, str]],
) -> None:
    """Traces `function`, whose weights are those of `network`, on the sample `inputs`."""
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Traced(network, function).eval(),
            tuple(inputs.values()),
            str(target),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=open_axes,
            opset_version=17,
            dynamo=False,
        )
