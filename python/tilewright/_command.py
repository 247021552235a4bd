"""The entry point of the `tilewright` command, which a wheel's native module holds."""

import ctypes
import os
import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would wait for the command to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    arguments = (ctypes.c_char_p * len(sys.argv))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(_native.__file__).tilewright_command(len(arguments), arguments))
