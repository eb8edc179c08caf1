"""Progress bars, which threads may report to."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def gap_bar(
    n_problems: int, tol: float, *, show: bool
) -> Iterator[Callable[[int, float], None]]:
    """Provide a function that reports a problem's gap.

    Each problem's share of the bar runs from 1 to `tol`, in logs. The text gives the
    largest gap of those that have begun.
    """
    if not show:
        yield lambda problem, gap: None
        return
    from tqdm import tqdm

    gaps: dict[int, float] = {}
    layout = "{percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=100, bar_format=layout) as bar:

        def report(problem: int, gap: float) -> None:
            with bar.get_lock():
                gaps[problem] = gap
                done = sum(_progress(each, tol) for each in gaps.values())
                bar.n = max(bar.n, int(100 * done / n_problems))
                bar.set_postfix_str(f"gap={max(gaps.values()):.1e}")

        yield report


@contextmanager
def count_bar(n_fits: int, *, show: bool) -> Iterator[Callable[[], None]]:
    """Provide a function that counts one more fit as done."""
    if not show:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(total=n_fits, unit="fit") as bar:

        def count() -> None:
            with bar.get_lock():
                bar.update()

        yield count


def _progress(gap: float, tol: float) -> float:
    return 1.0 if gap <= tol else math.log(gap, tol) if gap < 1 else 0.0
