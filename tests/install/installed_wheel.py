"""Checks an installed wheel on any system: the package, the command, and the plugin."""

import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

import tilewright as tw
from tilewright import ep

MODEL = """<ir_version: 10, opset_import: ["": 18]>
g (float[n, 8] x) => (float[n, n] y) { t = Transpose(x) p = MatMul(x, t) y = Relu(p) }"""

source = onnx.parser.parse_model(MODEL).SerializeToString()
x = np.random.default_rng(0).standard_normal((5, 8), np.float32)
expected = np.maximum(x @ x.T, 0)

ort.register_execution_provider_library("tilewright", ep.get_library_path())
offered = {d.ep_metadata.get("device"): d for d in ort.get_ep_devices()}
command = Path(sysconfig.get_path("scripts"), "tilewright")
listed = subprocess.check_output([command, "devices"], encoding="utf-8")
assert subprocess.run([command, "nonsense"], capture_output=True).returncode == 2
for device in tw.devices():
    assert device.id in listed
    result = tw.Model(source, device).run({"x": x})["y"].numpy()
    np.testing.assert_allclose(result, expected, atol=1e-4)
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices([offered[device.id]], {})
    session = ort.InferenceSession(source, options, enable_fallback=False)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, atol=1e-4)
    print(device.id, "passed")
