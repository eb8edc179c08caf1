"""Finding the classes in a table's headers, such as "spam_prob" and "p(ham)".

A header names a class if it holds the class's words in a row. What all headers hold
alike, such as the name of a model, does not count.
"""

import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NUMBER = r"(?:(?<![^\W_])-)?\d+(?:\.\d+)?"
# A number, a run of letters, or a sign such as that of "A+" and "A-".
_WORD = re.compile(rf"({_NUMBER})|([^\W\d_]+|[^\w\s.:=-]|-(?![^\W_]))")


def match_headers(names: list[Any], classes: NDArray) -> NDArray:
    """Return a mask, with a line for each header, of the classes that it names."""
    labels = classes.tolist()
    is_exact = np.array([name == label for name in names for label in labels], bool)
    is_exact = is_exact.reshape(len(names), len(labels))
    if is_exact.any(axis=1).all():
        return is_exact
    # Case counts only where it tells two classes apart.
    folds = len({_words(label, folds=True) for label in labels}) == len(labels)
    wanted = {_words(label, folds=folds): k for k, label in enumerate(labels)}
    counts = np.zeros(is_exact.shape, dtype=int)
    for row, name in enumerate(names):
        np.add.at(counts[row], _classes_in(_words(name, folds=folds), wanted), 1)
    return counts > (counts.min(axis=0) if len(names) > 1 else 0)


def find_classes(names: list[Any], classes: NDArray) -> list[int] | None:
    """Return where each class stands among some headers, if they name one each."""
    is_named = match_headers(names, classes)
    if (is_named.sum(axis=0) == 1).all() and (is_named.sum(axis=1) == 1).all():
        return list(map(int, is_named.argmax(axis=0)))
    return None


def in_natural_order(classes: NDArray) -> list[Any]:
    """Sort the classes as a person would, with "2" before "10"."""

    def key(label: str) -> list[Any]:
        parts = re.split(f"({_NUMBER})", label)
        return [Decimal(part) if k % 2 else part for k, part in enumerate(parts)]

    labels = classes.tolist()
    return sorted(labels, key=key if isinstance(labels[0], str) else None)


def _words(name: Any, *, folds: bool) -> tuple[Any, ...]:
    text = _HUMP.sub(" ", str(name))
    found = _WORD.findall(text.casefold() if folds else text)
    return tuple(Decimal(number) if number else word for number, word in found)


def _classes_in(words: tuple[Any, ...], wanted: dict[tuple[Any, ...], int]) -> NDArray:
    """Read from left to right, and take the longest class, as "not spam" is."""
    found = []
    start = 0
    while start < len(words):
        ends = range(len(words), start, -1)
        end = next((end for end in ends if words[start:end] in wanted), None)
        if end is None:
            start += 1
        else:
            found.append(wanted[words[start:end]])
            start = end
    return np.array(found, dtype=np.intp)
