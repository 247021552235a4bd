"""Prints an image's five likeliest ImageNet classes, by ResNet-18.

Usage: classify_image.py IMAGE
"""

import json
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import tilewright as tw
import zoo

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
SPREAD = np.array([0.229, 0.224, 0.225], np.float32)


def main(file: str) -> None:
    image = ImageOps.fit(Image.open(file).convert("RGB"), (224, 224))
    pixels = (np.asarray(image, np.float32) / 255 - MEAN) / SPREAD

    model = tw.Model(zoo.path("resnet18"))
    planar = tw.transpose(tw.asarray(pixels[None], model.device), (0, 3, 1, 2))
    (logits,) = model.run({"image": planar}).values()
    shares = tw.softmax(logits).numpy()[0]

    config = Path(hf_hub_download("google/vit-base-patch16-224", "config.json"))
    labels = json.loads(config.read_text())["id2label"]
    for index in np.argsort(-shares)[:5]:
        print(f"{shares[index]:6.1%}  {labels[str(index)]}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
