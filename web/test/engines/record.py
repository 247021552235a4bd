"""Records what ONNX Runtime is given and gives in the zoo's trials, in web/build/recorded.

Arguments are the names of trials.
"""

import json
import shutil
import sys
from pathlib import Path

from zoo.trials import TRIALS, onnx_runtime

FOLDER = Path(__file__).parents[2] / "build/recorded"
# For a decoder, these are the prompt and one token.
RUNS_OF_A_FILE = 2


def record(trial, folder):
    runs = {}

    def saved(prefix, arrays):
        for i, array in enumerate(arrays.values()):
            array.tofile(folder / f"{prefix}{i}")
        return {
            name: {"dtype": array.dtype.name, "shape": array.shape, "file": f"{prefix}{i}"}
            for i, (name, array) in enumerate(arrays.items())
        }

    def load(file):
        judge, kept = onnx_runtime(file), runs.setdefault(file.name, [])
        (folder / file.name).symlink_to(file)

        def run(feed):
            outputs, prefix = judge(feed), f"{file.stem}.{len(kept)}"
            if len(kept) < RUNS_OF_A_FILE:
                inputs = saved(f"{prefix}.in", feed)
                kept.append({"inputs": inputs, "outputs": saved(f"{prefix}.out", outputs)})
            return outputs

        return run

    trial.results(load, False)
    (folder / "runs.json").write_text(json.dumps({"tolerance": trial.tolerance, "runs": runs}))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if not (FOLDER / name / "runs.json").exists():
            shutil.rmtree(FOLDER / name, ignore_errors=True)
            (FOLDER / name).mkdir(parents=True)
            record(TRIALS[name], FOLDER / name)
