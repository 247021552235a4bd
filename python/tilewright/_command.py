"""The entry point of the `tilewright` command, which is a native program beside this file."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).with_name("tilewright"), sys.argv)
