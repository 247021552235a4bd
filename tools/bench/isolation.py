"""Calls a function in a process of its own, so that a crash or a hang costs only that call."""

import multiprocessing
import os
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")


def reason(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def _serve(call: Callable[[], object], pipe: Connection) -> None:
    try:
        pipe.send((True, call()))
    except Exception as error:
        pipe.send((False, reason(error)))
    # Runtimes can be slow to shut down, or crash in doing so.
    os._exit(0)


def isolated(
    call: Callable[[], T],
    fresh: bool = False,
    watch: Callable[[int], object] = lambda pid: None,
    seconds: float = 120,
) -> T:
    """Unless it is `fresh`, the process starts with PyTorch imported.

    `watch` is given its id every few milliseconds. Any failure is a `RuntimeError`.
    """
    context: Any = multiprocessing.get_context("spawn" if fresh else "forkserver")
    multiprocessing.set_forkserver_preload(["torch"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(call, sender))
    process.start()
    sender.close()
    deadline = time.monotonic() + seconds
    try:
        while not receiver.poll(0.002 if fresh else 1):
            watch(process.pid)
            if time.monotonic() > deadline:
                raise RuntimeError(f"no result after {seconds:.0f} seconds")
        succeeded, value = receiver.recv()
    except EOFError:
        process.join()
        raise RuntimeError(f"the process ended with status {process.exitcode}") from None
    finally:
        process.kill()
        process.join()
    if not succeeded:
        raise RuntimeError(value)
    result: T = value
    return result
