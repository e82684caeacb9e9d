"""Sizes beyond which input is refused at once, rather than running out of time or memory."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from undercause.errors import InputError

MAX_CHANNELS = 4096
MAX_COLOURS = 16
MAX_LATENTS = 128
MAX_COVARIATES = 256
MAX_LINE_CHARACTERS = 2**26  # A file with time running across has a whole channel on one line.
MAX_UNPACKED_BYTES = 2**32

_LIMITS = {
    "channels": (MAX_CHANNELS, "Keep fewer with columns=, or use transpose= if time runs across."),
    "latents": (MAX_LATENTS, "Ask for fewer."),
    "lags": (64, "Ask for fewer, and reach further back with stride=."),
    "domains": (2000, "Check that the labels name conditions, not rows, or group them."),
    "regimes": (40, "Ask for fewer, or label the conditions as domains."),
    "covariates": (MAX_COVARIATES, "Keep fewer."),
    "characters in a line": (MAX_LINE_CHARACTERS, "Check that the file has line endings."),
    "unpacked bytes": (MAX_UNPACKED_BYTES, "Split the recording over several files."),
}


@cache
def frame_budget() -> int:
    """The bytes that a video's frames may take: half of the machine's or container's memory."""
    sizes = []
    with suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min((size for size in sizes if size > 0), default=2**34) // 2


def check_limit(what: str, count: int, place: object = None) -> None:
    """Refuse `count` of `what` if it is over the limit. `place` names the file, if there is one."""
    limit, remedy = _LIMITS[what]
    if count > limit:
        start = "" if place is None else f"{place}: "
        raise InputError(f"{start}{count:,} {what} are over the limit of {limit:,}. {remedy}")
