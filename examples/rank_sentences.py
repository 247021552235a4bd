"""Ranks sentences against a query by their MiniLM embeddings.

Usage: rank_sentences.py [QUERY [SENTENCE...]]
"""

import sys
import time

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import tilewright as tw

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How do I make my program run faster?"
SENTENCES = [
    "The bread needs another hour to rise.",
    "Profile the code first, and then optimise its hottest loop.",
    "Sprinters warm up for half an hour before a race.",
    "A graphics card does thousands of calculations at once.",
    "The museum is closed on Mondays.",
]


def main(query: str = QUERY, *given: str) -> None:
    sentences = list(given) or SENTENCES
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch([query, *sentences])
    mask = np.array([encoding.attention_mask for encoding in encodings])
    inputs = {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }

    model = tw.Model(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        tokens = model.run(inputs)["last_hidden_state"].numpy()
        seconds.append(time.perf_counter() - began)

    embeddings = (tokens * mask[..., None]).sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    print(query)
    for score, sentence in sorted(
        zip(embeddings[1:] @ embeddings[0], sentences, strict=True), reverse=True
    ):
        print(f"  {score:6.3f}  {sentence}")
    first, second = (f"{each * 1e3:.1f} ms" for each in seconds)
    print(f"{model.device.id} ({model.device.name}): {second}, after {first} for the first run")


if __name__ == "__main__":
    main(*sys.argv[1:])
