"""The cache of compiled code."""

import errno

from tests.helpers import run_python


def test_the_cache_follows_all_source_and_survives_a_full_disk(tmp_path):
    package = tmp_path / "loops"
    package.mkdir()
    header = "from skreject._compiled.jit import compiled\n"
    (package / "outer.py").write_text(
        f"{header}from loops.inner import value\n@compiled()\ndef ask(): return value()"
    )
    code = f"""
import sys
sys.path.insert(0, sys.argv[1])
sys.dont_write_bytecode = True
if sys.argv[2] == "full":
    from numba.core.caching import IndexDataCacheFile
    def fail(*_): raise OSError({errno.ENOSPC}, "No space left on device")
    IndexDataCacheFile._open_for_write = fail
from loops.outer import ask
print(ask(), sum(ask.stats.cache_hits.values()))
"""
    runs = [(1, "", 0), (1, "", 1), (2, "full", 0), (2, "", 0)]
    for value, disk, hits in runs:
        inner = f"{header}@compiled()\ndef value(): return {value}"
        (package / "inner.py").write_text(inner)
        assert run_python(code, tmp_path, disk).stdout.split() == [
            str(value),
            str(hits),
        ]
