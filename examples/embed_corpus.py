"""Embeds each line of a text file with MiniLM on a Dask cluster, with one model on each worker."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import tilewright as tw

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def embed(model: tw.Model, tokenizer: Tokenizer, lines: tuple[str, ...]) -> NDArray[Any]:
    encoded = tokenizer.encode_batch(lines)
    ids = np.array([line.ids for line in encoded])
    mask = np.array([line.attention_mask for line in encoded])
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    states = model.run(inputs)["last_hidden_state"]
    sums = tw.einsum("bt,btf->bf", mask.astype(np.float32), states)
    return (sums / tw.sqrt(tw.sum(sums * sums, 1, keepdims=True))).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path, help="a .npy file, with a unit vector for each line")
    parser.add_argument("--scheduler", help="its address; without one, a local cluster starts")
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args()
    lines = options.corpus.read_text(encoding="utf-8").splitlines()
    if not lines:
        parser.error(f"{options.corpus} is empty")

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_truncation(256)
    tokenizer.enable_padding(pad_to_multiple_of=32)  # Few shapes mean few plans.
    model = tw.Model(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(options.scheduler) if options.scheduler else Client(**local) as client:
        # Each worker unpickles the model once, on its own best device.
        shared = client.scatter([model, tokenizer], broadcast=True, hash=False)
        starts = range(0, len(lines), options.batch)
        parts = [client.submit(embed, *shared, tuple(lines[i : i + options.batch])) for i in starts]
        np.save(options.output, np.concatenate(client.gather(parts)))


if __name__ == "__main__":
    main()
