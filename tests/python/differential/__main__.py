"""Runs many cases, from tests/python: python -m differential KIND DEVICE FIRST COUNT."""

import argparse
import math
import sys
import time

from devices import OPTIONS, open_device

from .cases import KINDS, check

parser = argparse.ArgumentParser("differential", description=__doc__)
parser.add_argument("kind", choices=KINDS)
parser.add_argument("device", choices=OPTIONS)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int)
parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
parser.add_argument("--tries", type=int, default=400, help="at shrinking each failure")
options = parser.parse_args()

device, deadline = open_device(options.device), time.monotonic() + options.seconds
done = failures = 0
while done < options.count and time.monotonic() < deadline:
    if story := check(options.kind, options.first + done, device, options.tries):
        failures += 1
        print(story, end="\n\n", flush=True)
    done += 1
print(f"{done} cases of {options.kind} on {options.device}, {failures} wrong")
sys.exit(failures > 0)
