"""The file that `SessionOptions.enable_profiling` asks for, in Chrome's trace format."""

import json
import os
import threading
import time
from pathlib import Path
from typing import Any


class Profile:
    """Loading and each run, as the host sees them. `tilewright profile` times the kernels."""

    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns % 10**9}.json"
        self._events: list[dict[str, Any]] = []

    def record(self, name: str, start_ns: int) -> None:
        """An event that ends now."""
        self._events.append(
            {
                "cat": "Session",
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "dur": (time.time_ns() - start_ns) // 1000,
                "ts": (start_ns - self.start_ns) // 1000,
                "ph": "X",
                "name": name,
                "args": {},
            }
        )

    def write(self) -> str:
        Path(self._path).write_text(json.dumps(self._events))
        return self._path
