"""Answers a question with SmolLM2-135M-Instruct, whose weights have 4 bits.

Usage: generate_text.py [QUESTION]
"""

import sys
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tilewright as tw
import zoo

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MOST_TOKENS = 128


def main(question: str = "What is the capital of France?") -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    model = tw.Model(zoo.path("smollm2"))
    pasts = [value.name for value in model.inputs if value.name.startswith("past")]
    inputs: dict[str, Any] = {name: np.zeros((1, 3, 0, 64), np.float32) for name in pasts}

    ids = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
    answer: list[int] = []
    for length in range(len(ids), len(ids) + MOST_TOKENS):
        inputs["input_ids"] = np.array([ids])
        inputs["attention_mask"] = np.ones((1, length), np.int64)
        logits, *presents = model.run(inputs).values()
        inputs.update(zip(pasts, presents, strict=True))  # still on the device
        ids = [int(logits.numpy()[0, -1].argmax())]
        if ids == [tokenizer.token_to_id("<|im_end|>")]:
            break
        answer += ids
    print(tokenizer.decode(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
