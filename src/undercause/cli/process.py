"""Settings for the whole process, which a library must leave alone: Ctrl-C and JAX's cache."""

import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from undercause.cli.console import INTERRUPTED

# How long an interrupted command may take to remove its partial files and stop its workers.
_GRACE_SECONDS = 1.0


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """End the process with status 130 soon after Ctrl-C, whatever it is doing.

    Python raises KeyboardInterrupt only between its own instructions, so never during a long
    compilation. The wake-up socket is written to at once, and a thread watches it.
    """
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    previous = signal.set_wakeup_fd(sender.fileno())
    threading.Thread(target=_watch, args=(receiver,), daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        _stop()
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            _stop()
        raise
    finally:
        signal.set_wakeup_fd(previous)
        sender.close()


def _watch(receiver: socket.socket) -> None:
    with receiver:
        while received := receiver.recv(64):
            if signal.SIGINT in received:
                time.sleep(_GRACE_SECONDS)
                _stop()


def _stop() -> NoReturn:
    with suppress(OSError):
        os.write(2, b"\nInterrupted.\n")
    os._exit(INTERRUPTED)  # An ordinary exit would wait for threads that are still computing.


def use_compilation_cache() -> None:
    """Keep compiled code between runs. Call this before JAX is imported."""
    chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    try:
        if chosen is None or (chosen and "://" not in chosen):
            folder = Path(chosen) if chosen else _user_cache() / "undercause" / "jax"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    except (OSError, RuntimeError):  # RuntimeError: there is no home directory.
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    else:
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _user_cache() -> Path:
    if folder := os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"):
        return Path(folder)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
