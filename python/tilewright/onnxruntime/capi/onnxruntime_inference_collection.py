"""Sessions, values and bindings."""

from tilewright.onnxruntime._session import InferenceSession
from tilewright.onnxruntime._surface import *  # noqa: F403

Session = InferenceSession
