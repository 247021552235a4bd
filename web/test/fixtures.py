"""Writes models, with their inputs and right answers, to web/build/fixtures."""

import itertools
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import tilewright as tw
import zoo
from zoo import llama
from zoo.decoding import greedy
from zoo.inputs import Llama, sentences, tokens, zero_cache
from zoo.trials import onnx_runtime

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "web/build/fixtures"
sys.path.append(str(ROOT / "tests/python"))

from conformance import as_array, counts, node_tests, refusals_of  # noqa: E402
from graphs import build, endless_model, floats, integers, judge, manual_model, node  # noqa: E402


def described(arrays):
    return {
        name: {"dtype": x.dtype.name, "shape": x.shape, "bytes": x.tobytes().hex()}
        for name, x in arrays.items()
    }


def write(name, source, feeds, run=None):
    """By default ONNX Runtime gives the answers."""
    (FOLDER / f"{name}.onnx").write_bytes(source)
    if not run:
        session = judge(source)
        names = [output.name for output in session.get_outputs()]

        def run(feed):
            return dict(zip(names, session.run(names, feed), strict=True))

    runs = [{"inputs": described(feed), "outputs": described(run(feed))} for feed in feeds]
    (FOLDER / f"{name}.json").write_text(json.dumps(runs))


def layers(name, count, width):
    feed = {"x0": floats(2, width)}
    weights = {f"w{i}": floats(width, width) / np.float32(width**0.5) for i in range(count)}
    nodes = [
        node("Gemm", [f"x{i}", f"w{i}"], [f"x{i + 1}"], transB=int(i == 1)) for i in range(count)
    ]
    write(name, build(nodes, feed, weights, [f"x{count}"], open_axes=True), [feed])


def external():
    layers("external", 2, 160)
    model = onnx.load(FOLDER / "external.onnx")
    (FOLDER / "sub folder").mkdir()
    onnx.save(
        model, FOLDER / "external.onnx", save_as_external_data=True, location="sub folder/data#1"
    )


def inline_again():
    """A file that has had external data says outright that its weights are inline."""
    layers("inline", 2, 160)
    model = onnx.load(FOLDER / "inline.onnx")
    for tensor in model.graph.initializer:
        tensor.data_location = onnx.TensorProto.DEFAULT
    onnx.save(model, FOLDER / "inline.onnx")


def shift():
    """A large weight, in one kernel that is quick to compile. A second file keeps it apart."""
    feed = {"x": floats(1, 1, 160)}
    nodes = [node("Add", ["x", "w"], ["y"])]
    write("shift", build(nodes, feed, {"w": floats(160, 160)}, open_axes=True), [feed])
    model = onnx.load(FOLDER / "shift.onnx")
    onnx.save(model, FOLDER / "shift_apart.onnx", save_as_external_data=True, location="shift.bin")


def planned_weight():
    """A large weight whose values decide a shape."""
    feed = {"x": floats(6)}
    nodes = [
        node("Slice", ["sizes", "start", "end"], ["shape"]),
        node("Reshape", ["x", "shape"], ["y"]),
    ]
    constants = {"sizes": np.tile([2, 3], 8000), "start": np.array([100]), "end": np.array([102])}
    write("planned", build(nodes, feed, constants), [feed])


def lookup():
    feed = {"ids": integers(0, 5, 3)}
    write(
        "lookup",
        build([node("Gather", ["table", "ids"], ["y"])], feed, {"table": floats(5, 4)}),
        [feed],
    )


def markup():
    name = "<img src=x>" + "a_very_long_name" * 8
    source = build([node("Relu", [name], ["y"], name)], {name: floats(2)}, open_axes=True)
    (FOLDER / "markup.onnx").write_bytes(source)


def manual():
    (FOLDER / "manual.onnx").write_bytes(manual_model())
    (FOLDER / "endless.onnx").write_bytes(endless_model())


def decoder():
    """Each run's cache is the one that the last gave."""
    attention = node(
        "GroupQueryAttention",
        ["x", "", "", "k", "v", "last", "total"],
        ["y", "k2", "v2"],
        domain="com.microsoft",
        num_heads=4,
        kv_num_heads=2,
    )
    cache, feeds = [np.zeros((1, 2, 0, 16), np.float32)] * 2, []
    for length in (3, 1, 1):
        total = cache[0].shape[2] + length
        lengths = {"last": np.int32([total - 1]), "total": np.array(total, np.int32)}
        feeds.append({"x": floats(1, length, 128), "k": cache[0], "v": cache[1]} | lengths)
        source = build([attention], feeds[0], {}, ["y", "k2", "v2"], open_axes=True)
        cache = judge(source).run(None, feeds[-1])[1:]
    write("decoder", source, feeds)


def deep_decoders():
    """After the longer prompt the mask has more bytes than a small input."""
    for count, length in ((2, 520), (48, 3)):
        prompt = tokens(1, length, 0, 64)
        sizes, path = Llama(count, 32, 32, 2, 1, 64, gives_last_only=True), FOLDER / f"deep{count}"
        llama.write(sizes, path.with_suffix(".onnx"), random=True)
        steps = greedy(
            onnx_runtime(path.with_suffix(".onnx")), prompt, zero_cache(*sizes.cache), True
        )
        logits = [x.tolist() for x in itertools.islice(steps, 8)]
        path.with_suffix(".json").write_text(
            json.dumps({"prompt": prompt[0].tolist(), "logits": logits})
        )


def mask_decides_shape():
    feed = {"mask": np.int64([1, 1, 0, 1]), "x": floats(6)}
    nodes = [
        node("Exp", ["x"], ["e"]),
        node("ReduceSum", ["mask"], ["end"]),
        node("Slice", ["e", "start", "end"], ["y"]),
        node("Neg", ["e"], ["z"]),
    ]
    feeds = [feed, feed | {"mask": np.int64([0, 1, 0, 1])}]
    write("masked", build(nodes, feed, {"start": np.int64([0])}, ["y", "z"]), feeds)


def branches():
    """Two outputs that share no work, one of which has an input with a default."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18],
        model_version: 9007199254740993, producer_name: "mill", metadata_props: ["alphabet": "äb"]>
        pair (float[n] x, int64[1] ids, float[1] bias) => (float[n] sum, float[1] picked)
        <float[1] bias = {10}> { sum = Add(x, bias) picked = Gather(x, ids) }""")
    onnx.save(model, FOLDER / "branches.onnx")


def pillow():
    """Its bilinear filter, on float planes, shrinking and growing."""
    pixels = np.random.default_rng(0).integers(0, 256, (17, 29, 4)) | [0, 0, 0, 255]
    planes = [Image.fromarray(pixels[..., i].astype(np.float32)) for i in range(3)]
    sizes = []
    for size in ((6, 5), (40, 4)):
        levels = np.ravel([plane.resize(size, Image.Resampling.BILINEAR) for plane in planes])
        sizes.append({"width": size[0], "height": size[1], "levels": levels.tolist()})
    whole = {"pixels": pixels.ravel().tolist(), "width": 29, "height": 17, "sizes": sizes}
    (FOLDER / "pillow.json").write_text(json.dumps(whole))


def save_text(path, graph):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {graph}'), path)


def on_hub(name, **settings):
    """A model's folder as a hub serves it, with a JSON file for each setting."""
    folder = FOLDER / f"{name}/resolve/main"
    (folder / "onnx").mkdir(parents=True)
    for file, content in settings.items():
        (folder / f"{file}.json").write_text(json.dumps(content))
    return folder / "onnx"


def vision():
    """The matte is the red channel, and the label is the strongest colour."""
    matte = """g (float[N, 3, H, W] image) => (float[N, 1, H, W] matte)
        <float[1, 3, 1, 1] red = {1, 0, 0}> { matte = Conv(image, red) }"""
    save_text(FOLDER / "matte.onnx", matte)
    sizes = {"size": {"shortest_edge": 32}, "size_divisibility": 16, "do_normalize": False}
    save_text(on_hub("Xenova/modnet", config={}, preprocessor_config=sizes) / "model.onnx", matte)
    sample = FOLDER / "datasets/Xenova/transformers.js-docs/resolve/main"
    sample.mkdir(parents=True)
    halves = np.uint8([[255, 200, 0]] * 20 + [[0, 200, 0]] * 20)
    Image.fromarray(np.stack([halves] * 30)).save(sample / "portrait-of-woman_small.jpg", "PNG")
    labels = {"id2label": {0: "red", 1: "green", 2: "blue"}}
    normal = {"size": 16, "image_mean": [0.5] * 3, "image_std": [0.1] * 3}
    folder = on_hub("test/colours", config=labels, preprocessor_config=normal)
    (folder / "model.onnx").write_bytes(manual_model())


def chat():
    """A decoder with random weights, whose words are w0 to w63."""
    sizes = Llama(2, 32, 32, 2, 1, 64)
    config = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 32, "vocab_size": 64}
    config |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 512}
    words = {"type": "WordPiece", "vocab": {f"w{i}": i for i in range(64)}, "unk_token": "w0"}
    tokenizer = dict.fromkeys(("normalizer", "post_processor")) | {
        "model": words | {"continuing_subword_prefix": "##"},
        "pre_tokenizer": {"type": "Whitespace"},
        "decoder": {"type": "WordPiece", "prefix": "##"},
        "added_tokens": [],
    }
    template = {"chat_template": "{% for m in messages %}{{ m.content }} {% endfor %}"}
    folder = on_hub(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        config=config,
        generation_config={},
        tokenizer=tokenizer,
        tokenizer_config=template,
    )
    llama.write(sizes, folder / "model_q4.onnx", random=True)


def awkward():
    """Files that a visitor may bring to the demo."""
    convolution = """g (float[N, 3, H, W] image) => (float[N, 1, A, B] y)
        <int64[4] sizes = {1, 3, 5, 5}> { w = ConstantOfShape(sizes) y = Conv(image, w) }"""
    save_text(FOLDER / "open_image.onnx", convolution)
    save_text(FOLDER / "no_rank.onnx", "g (float[] x) => (float[] y) { y = Relu(x) }")
    (FOLDER / "split/weights").mkdir(parents=True)
    source = build([node("MatMul", ["x", "w"], ["y"])], {"x": floats(1, 32)}, {"w": floats(32, 32)})
    model, path = onnx.load_from_string(source), FOLDER / "split/model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights/w.bin")


def minilm():
    model = tw.Model(zoo.path("minilm"), "cpu")

    def run(feed):
        return {name: y.numpy() for name, y in model.run(feed).items()}

    write("minilm", zoo.path("minilm").read_bytes(), [sentences(2, 9)], run)


def conformance():
    """A spread of the node tests, and those that wait for the device."""
    waiting = ("test_nonzero", "test_if", "test_loop11", "test_compress_0", "test_scan9_sum")
    names = []
    for i, case in enumerate(node_tests()):
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        if not (counts(case) and not refusals_of(case, "webgpu")):
            continue
        if i % 20 == 0 or case.name.startswith(waiting):
            feed = {v.name: as_array(x) for v, x in zip(graph.input, inputs, strict=True)}
            answers = {v.name: as_array(x) for v, x in zip(graph.output, outputs, strict=True)}
            write(case.name, case.model.SerializeToString(), [feed], lambda _, known=answers: known)
            names.append(case.name)
    (FOLDER / "conformance.json").write_text(json.dumps(names))


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    layers("small", 2, 24)
    layers("large", 24, 1024)
    for make in (external, inline_again, planned_weight, lookup, markup, manual, minilm):
        make()
    for make in (shift, pillow, vision, chat, awkward):
        make()
    for make in (decoder, deep_decoders, mask_decides_shape, branches, conformance):
        make()
