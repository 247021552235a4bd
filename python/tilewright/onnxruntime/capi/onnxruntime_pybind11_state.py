"""The classes and functions, and the exceptions."""

from tilewright.onnxruntime._errors import *  # noqa: F403
from tilewright.onnxruntime._surface import *  # noqa: F403
