"""How much memory a fit may fill with kernel values."""

import math
import mmap
import re
from contextlib import suppress
from pathlib import Path

from joblib import cpu_count

from skreject._utils.blas import allowed_threads

# The rest is left for the rows, the threads and other programs.
_SHARE = 0.5
# A container's limit and the file that says what it uses, in both versions of cgroups.
_CGROUPS = Path("/sys/fs/cgroup")
_LIMITS = {
    "memory.max": "memory.stat",
    "memory/memory.limit_in_bytes": "memory/memory.stat",
}
_MEMINFO = Path("/proc/meminfo")


def room_for_values(most: float) -> float:
    """Return `most` bytes, or less if the machine cannot spare them.

    A worker of a parallel search has a share of the cores, and gets that of the memory.
    """
    spare = min(_available(), _left_in_container()) * allowed_threads() / cpu_count()
    spare = min(spare, most / _SHARE)
    while spare > mmap.PAGESIZE and not _can_reserve(spare):
        spare *= 0.8
    return max(_SHARE * spare, 0)


def _available() -> float:
    """Linux grants more than it has, and then kills the process that uses it."""
    return 1024 * _read_number(_MEMINFO, "MemAvailable:")


def _left_in_container() -> float:
    for limit, use in _LIMITS.items():
        used = _read_number(_CGROUPS / use, "(?:anon|total_rss) ")
        if used < math.inf:
            return _read_number(_CGROUPS / limit, "") - used
    return math.inf


def _read_number(path: Path, title: str) -> float:
    """Return the number after a line's title. Without one, there is no limit."""
    with suppress(OSError):
        if found := re.search(rf"^{title}\s*(\d+)", path.read_text(), re.MULTILINE):
            return int(found[1])
    return math.inf


def _can_reserve(n_bytes: float) -> bool:
    """Try it, without touching any. This meets ``ulimit -v``, and Windows' limit."""
    try:
        mmap.mmap(-1, int(n_bytes), access=mmap.ACCESS_COPY).close()
    except (OSError, OverflowError):
        return False
    return True
