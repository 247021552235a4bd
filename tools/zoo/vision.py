"""Exports the image models. Each takes `image`: normalised RGB, as [batch, 3, height, width]."""

from pathlib import Path
from typing import Any

import torch

from .exporting import export, seeded
from .hub import download
from .inputs import DETR_IMAGE, IMAGE

_CONVOLUTIONAL = ("resnet18", "resnet50", "mobilenet_v2")


def convolutional(name: str, random: bool) -> Any:
    import torchvision

    network = seeded(getattr(torchvision.models, name))
    if not random:
        from safetensors.torch import load_file

        network.load_state_dict(load_file(download(f"timm/{name}.a1_in1k", "model.safetensors")))
        return network
    # One batch sets the norms' statistics, without which activations vanish or explode.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            # A deep random network whose branches outweigh their shortcuts amplifies rounding.
            module.weight *= 0.5
            module.bias += 0.5
    network.train()(torch.randn(2, *IMAGE[1:]))
    return network.eval()


def _vit(random: bool) -> Any:
    from transformers import ViTConfig, ViTForImageClassification

    if random:
        config = ViTConfig(num_labels=1000, attn_implementation="eager")
        return seeded(lambda: ViTForImageClassification(config))
    return ViTForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", attn_implementation="eager"
    )


def _detr(random: bool) -> Any:
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    if not random:
        return DetrForObjectDetection.from_pretrained(
            "facebook/detr-resnet-50", attn_implementation="eager"
        )
    config = DetrConfig(
        backbone_config=ResNetConfig(out_features=["stage4"]),
        backbone=None,
        use_timm_backbone=False,
        use_pretrained_backbone=False,
        num_labels=91,
        attn_implementation="eager",
    )
    network = seeded(lambda: DetrForObjectDetection(config))
    # The backbone's norms are frozen, so its filters must keep the activations' size.
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
    return network


def write(name: str, target: Path, random: bool) -> None:
    if name == "detr":
        network, outputs = _detr(random), ["logits", "pred_boxes"]
    elif name == "vit":
        network, outputs = _vit(random), ["logits"]
    elif name in _CONVOLUTIONAL:
        network, outputs = convolutional(name, random), ["logits"]
    else:
        raise ValueError(f"there is no model named {name!r}")

    def forward(image: Any) -> Any:
        result = network(image)
        return result if name in _CONVOLUTIONAL else tuple(result[key] for key in outputs)

    sample = {"image": torch.zeros(DETR_IMAGE if name == "detr" else IMAGE)}
    export(network, forward, target, sample, outputs, {"image": {0: "batch_size"}})
