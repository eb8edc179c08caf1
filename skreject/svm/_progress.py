"""A progress bar for the duality gap."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def gap_bar(title: str, tol: float, *, show: bool) -> Iterator[Callable[[float], None]]:
    """Provide a function that reports a gap. The bar runs from 1 to `tol`, in logs."""
    if not show:
        yield lambda gap: None
        return
    from tqdm import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=100, desc=title, bar_format=layout) as bar:

        def report(gap: float) -> None:
            done = 1.0 if gap <= tol else math.log(min(gap, 1.0)) / math.log(tol)
            bar.n = max(bar.n, int(100 * done))
            bar.set_postfix_str(f"gap={gap:.1e}")

        yield report
