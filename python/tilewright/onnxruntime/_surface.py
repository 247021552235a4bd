"""The names that ONNX Runtime has both at its top and under `capi`."""

from ._binding import IOBinding as IOBinding
from ._descriptions import ModelMetadata as ModelMetadata
from ._descriptions import NodeArg as NodeArg
from ._enums import *  # noqa: F403
from ._environment import *  # noqa: F403
from ._memory import OrtArenaCfg as OrtArenaCfg
from ._memory import OrtDevice as OrtDevice
from ._memory import OrtMemoryInfo as OrtMemoryInfo
from ._options import RunOptions as RunOptions
from ._options import SessionOptions as SessionOptions
from ._providers import OrtEpDevice as OrtEpDevice
from ._providers import OrtHardwareDevice as OrtHardwareDevice
from ._providers import get_all_providers as get_all_providers
from ._providers import get_available_providers as get_available_providers
from ._providers import get_device as get_device
from ._providers import get_ep_devices as get_ep_devices
from ._refused import *  # noqa: F403
from ._session import InferenceSession as InferenceSession
from ._value import OrtValue as OrtValue
from ._value import copy_tensors as copy_tensors

SessionIOBinding = IOBinding
