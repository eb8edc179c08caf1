"""The one loop that fits on some rows and asks about the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from skreject._utils.rows import counted_as
from skreject._utils.training import TrainingSet


def out_of_fold(
    fit: Callable[[TrainingSet], Any],
    ask: Callable[[Any, Any], Any],
    data: TrainingSet,
    folds: Sequence[tuple[NDArray, NDArray]],
    n_jobs: int | None = 1,
) -> tuple[NDArray, list[Any]]:
    """Return the test rows of all folds in turn, and each fold's ``ask(model, X)``."""

    def in_parallel(function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
        return Parallel(n_jobs=n_jobs)(map(delayed(function), tasks))

    rows, (answers,) = each_out_of_fold([fit], ask, data, folds, in_parallel)
    return rows, answers


def each_out_of_fold(
    fits: Sequence[Callable[[TrainingSet], Any]],
    ask: Callable[[Any, Any], Any],
    data: TrainingSet,
    folds: Sequence[tuple[NDArray, NDArray]],
    map_: Callable[[Callable[[Any], Any], list[Any]], list[Any]],
) -> tuple[NDArray, list[list[Any]]]:
    """The same for several ways to fit, whose folds are all tasks of one `map_`."""
    tasks = [(fit, ask, data, *fold) for fit in fits for fold in folds]
    answers = map_(_fit_and_ask, tasks)
    n = len(folds)
    rows = np.concatenate([test for _, test in folds])
    return rows, [answers[start : start + n] for start in range(0, len(tasks), n)]


@contextmanager
def _holding_out() -> Iterator[None]:
    """Say why a classifier fails on rows of `fit`, which it takes when fitted alone."""
    try:
        yield
    except ValueError as error:
        error.add_note(
            "skreject had held these rows out from the classifier, to see how it does "
            "on new ones. If an encoder has met a rare category, give it "
            "handle_unknown, which new rows will need too."
        )
        raise


def _fit_and_ask(task: tuple[Any, ...]) -> Any:
    fit, ask, data, train, test = task
    with counted_as(train):
        model = fit(data.subset(train))
    with counted_as(test), _holding_out():
        return ask(model, data.inputs(test, train))
