"""Run every script at a tiny size on made-up data, and check the page's tables.

The figures mean nothing. It fails if a script does, or if `docs/benchmarks.md` has a
table whose header no script prints.
"""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import _stand_ins
from joblib import cpu_count

HERE = Path(__file__).parent
HEADER = re.compile(r"^(\|.*\|)\n\|---", re.MULTILINE)
#: Workers would take longer to start than a tiny run does.
TINY = {"TINY_BENCHMARKS": "1", "LOKY_MAX_CPU_COUNT": "1", "PYTHONUTF8": "1"}


def run(folder: str, script: Path) -> subprocess.CompletedProcess[str]:
    start = time.perf_counter()
    command = [sys.executable, script, "--data", folder]
    env = os.environ | TINY
    result = subprocess.run(command, env=env, capture_output=True, encoding="utf-8")
    outcome = f"failed:\n{result.stderr}" if result.returncode else "ran"
    print(
        f"{script.name}, in {time.perf_counter() - start:.0f} s, {outcome}", flush=True
    )
    return result


def main() -> None:
    with TemporaryDirectory() as folder, ThreadPoolExecutor(cpu_count()) as pool:
        _stand_ins.write(Path(folder))
        results = list(pool.map(partial(run, folder), sorted(HERE.glob("[!_]*.py"))))
    page = (HERE.parent / "docs/benchmarks.md").read_text("utf-8")
    figures, _ = page.split("## Credit for the data")
    printed = {line for result in results for line in HEADER.findall(result.stdout)}
    unprinted = [line for line in HEADER.findall(figures) if line not in printed]
    for line in unprinted:
        print("No script prints", line)
    sys.exit(bool(unprinted) or any(result.returncode for result in results))


if __name__ == "__main__":
    main()
