"""The `tilewright` command."""

import contextlib
import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from graphs import build, floats, node
from onnx import numpy_helper

import tilewright as tw

X = floats(40, 3)
NAMES = ["/head/out:0", "../head_out", "y"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    nodes = [
        node("Neg", ["x"], [NAMES[0]]),
        node("ReduceMax", ["x"], [NAMES[1]], keepdims=0),
        node("Transpose", ["x"], ["y"]),
    ]
    (tmp_path / "model.onnx").write_bytes(build(nodes, {"x": X}, outputs=NAMES, open_axes=True))
    return tmp_path


def run(line, status=0):
    done = subprocess.run(["tilewright", *line.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def report(line):
    return json.loads(run(line + " --json").stdout)


def test_devices_lists_each_kind_or_why_it_is_missing():
    found = report("devices")
    assert {device["kind"] for device in found["devices"]} | set(found["missing"]) == {
        "cpu",
        "webgpu",
        "cuda",
        "hip",
    }
    assert all(reason in run("devices").stdout for reason in found["missing"].values())


@pytest.mark.parametrize(
    ("x", "version"), [(X, (1, 0)), (np.asfortranarray(X), (2, 0)), (X.astype(">f4"), (3, 0))]
)
def test_run_writes_each_output_inside_the_folder(device, folder, x, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    run(f"run model.onnx --device {device.id} --input x=x.npy --output out")
    results = {path.name: np.load(path) for path in (folder / "out").iterdir()}
    assert np.array_equal(results.pop("_head_out_0.npy"), -X)
    assert np.array_equal(results.pop("y.npy"), X.T)
    assert results == {"_._head_out.npy": X.max()}


@pytest.mark.parametrize("x", [X, np.array(7), np.zeros((0, 3), np.float16), np.array([True])])
@pytest.mark.parametrize("file", ["x.npy", "x.pb"])
def test_run_reads_any_shape_from_either_kind_of_file(folder, x, file):
    (folder / "same.onnx").write_bytes(build([node("Identity", ["x"], ["y"])], {"x": x}))
    np.save("x.npy", x)
    onnx.save_tensor(numpy_helper.from_array(x), "x.pb")
    run(f"run same.onnx --device cpu --input x={file} --output out")
    np.testing.assert_array_equal(np.load("out/y.npy"), x, strict=True)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("\n<html>", "HTML page"),
    ],
)
def test_a_failed_download_is_called_what_it_is(folder, contents, words):
    (folder / "bad.onnx").write_text(contents)
    assert words in run("run bad.onnx", 1).stderr
    (folder / "bad.pb").write_text(contents)
    assert "as an ONNX tensor" in run("run model.onnx --input x=bad.pb", 1).stderr


def test_help_has_examples():
    assert "tilewright bench model.onnx" in run("--help").stdout
    assert "Example: tilewright run" in run("run --help").stdout
    assert run("--version").stdout.split() == ["tilewright", tw.__version__]


def test_only_a_terminal_gets_a_progress_bar():
    line = "bench model.onnx --device cpu --seconds 0.05"
    assert run(line).stderr == ""
    ours, theirs = os.openpty()
    with subprocess.Popen(["tilewright", *line.split()], stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert b"timing from the host [" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_explain_reports_dispatches_and_memory(device):
    plan = report(f"explain model.onnx --device {device.id} --shape x=40x3")
    assert [dispatch["primitive"] for dispatch in plan["dispatches"]] == ["map", "reduce", "copy"]
    assert plan["peak_bytes"] == 3 * X.nbytes + 4


@pytest.mark.parametrize(
    ("dialect", "word"), [("wgsl", "@compute"), ("cuda", "__global__"), ("hip", "hip_runtime.h")]
)
def test_explain_emits_sources_with_no_such_device(folder, dialect, word):
    run(f"explain model.onnx --device cpu --shape x=400x300 --emit {dialect} --output kernels")
    sources = [path.read_text() for path in (folder / "kernels").iterdir()]
    assert len(sources) >= 3 and all(word in source for source in sources)


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("run absent.onnx", 1, "absent.onnx"),
        ("run model.onnx", 1, '"x" is missing'),
        ("run model.onnx --input x=model.onnx", 1, ".npy"),
        ("run model.onnx --input x", 1, "NAME=FILE.npy"),
        ("run model.onnx --device tpu", 1, "unknown"),
        ("explain model.onnx --shape x=2y3", 1, "1x128"),
        ("explain model.onnx --emit wgsl", 2, "--output"),
        ("fly", 2, "subcommand"),
    ],
)
def test_failures_go_to_standard_error(line, status, words):
    done = run(line, status)
    assert words in done.stderr and not done.stdout


def checksum(data):
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return b"%016x" % value


def test_tuning_is_stored_used_and_ignored_when_damaged_or_foreign(folder):
    shaped = "model.onnx --device cpu --shape x=40x3"
    default = report(f"explain {shaped}")
    path = folder / report(f"tune {shaped}")["file"]
    header, _, body = path.read_bytes().split(b"\n", 2)
    assert header == b"tilewright tuning 1" and list(path.parent.iterdir()) == [path]

    def sealed(contents, first=header):
        return b"\n".join([first, checksum(contents), contents])

    # Version 1, written by hand, with a winner that timing would not pick.
    owner = body.split(b"\n")[0]
    winner = b"\nmap 0+2 float32[40, 3]/[3, 1] float32[40, 3]/[3, 1]\tdirect streaming\n"
    path.write_bytes(sealed(owner + winner))
    assert (
        report(f"explain {shaped}")["dispatches"][0]["variant"]
        == "direct streaming"
        != default["dispatches"][0]["variant"]
    )

    for contents, words in [
        (sealed(owner + winner)[:-3], "damaged"),
        (sealed(b"cpu other" + winner), "another device"),
        (sealed(owner + winner, b"tilewright tuning 2"), "does not start"),
        (b"", "does not start"),
    ]:
        path.write_bytes(contents)
        done = run(f"explain {shaped} --json")
        assert (
            "warning" in done.stderr and words in done.stderr and json.loads(done.stdout) == default
        )


def test_compiled_kernels_are_cached_and_survive_damage(device, folder):
    if device.kind not in ("cuda", "hip"):
        pytest.skip("only CUDA and HIP cache kernels on disk")
    np.save("x.npy", X)
    line = f"run model.onnx --device {device.id} --input x=x.npy --output out"
    run(line)
    first, *rest = (folder / "cache/kernel").iterdir()
    contents, stamps = first.read_bytes(), [path.stat().st_mtime_ns for path in rest]
    first.write_bytes(contents[:-100])
    run(line)
    assert np.array_equal(np.load("out/y.npy"), X.T)
    assert (
        len(first.read_bytes()) == len(contents)
        and [path.stat().st_mtime_ns for path in rest] == stamps
    )


def test_bench_makes_up_its_inputs(kind):
    found = report(f"bench model.onnx --device {kind.kind} --shape x=40x3 --seconds 0.01")
    assert found["dispatches"] == 3 and found["peak_bytes"] >= 3 * X.nbytes
    assert 0 < found["device_seconds"]["least"] <= found["device_seconds"]["median"]


def test_profile_times_each_kernel_and_writes_a_trace(kind, folder):
    found = report(f"profile model.onnx --device {kind.kind} --shape x=4000x30")
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [k["primitive"] for k in found["kernels"]]
    negation = found["kernels"][0]
    assert negation["nodes"] == [f'Neg "{NAMES[0]}"']
    assert negation["gb_per_s"] * negation["seconds"] * 1e9 == pytest.approx(2 * 4000 * 30 * 4)


def test_check_names_the_first_node_that_differs(kind, folder):
    # Only the exponential is inexact, and each device has its own.
    steps = ["Abs", "Neg", "Transpose", "Exp", "Transpose", "Neg", "Relu"]
    nodes = [node(op, [f"v{i}"], [f"v{i + 1}"]) for i, op in enumerate(steps)]
    nodes.append(node("Sub", ["v7", "v6"], ["y"]))
    (folder / "chain.onnx").write_bytes(build(nodes, {"v0": floats(100, 100)}))
    line = f"check chain.onnx --device {kind.kind}"
    assert report(line)["agrees"]
    if kind.kind != "cpu":
        done = run(line + " --tolerance 0 --json", 1)
        assert json.loads(done.stdout)["node"] == 'Exp "v4"' and 'at Exp "v4"' in done.stderr


def test_a_report_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        command = ["tilewright", "devices", "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "output" in done.stderr) == (1, True)


def test_an_archive_is_no_input():
    np.savez("x.npz", x=X)
    assert "npz" in run("run model.onnx --input x=x.npz", 1).stderr.replace("x.npz", "")
