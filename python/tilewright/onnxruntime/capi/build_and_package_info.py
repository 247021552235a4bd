"""The release of ONNX Runtime whose API this is."""

from tilewright.onnxruntime._version import __version__ as __version__

package_name = "onnxruntime"
cuda_version = ""  # No CUDA toolkit is built in.
