"""Finding the classes in a table's headers, such as "p_spam" and "p_ham"."""

import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from numpy.typing import NDArray

# Either end of a header, either side of a separator, or the hump of "probSpam".
_WORD_EDGE = r"^|$|(?<=[\W_])|(?=[\W_])|(?<=[a-z])(?=[A-Z])"


def find_classes(names: list[Any], classes: NDArray) -> list[int] | None:
    """Return where each class stands among some headers, if they name the classes."""
    for given, wanted in _readings(names, classes.tolist()):
        if len(set(given)) == len(classes) and set(given) == set(wanted):
            return [given.index(label) for label in wanted]
    return None


def names_only_first(name: Any, classes: NDArray) -> bool:
    """Tell whether a lone header names the first of two classes, and not the second."""
    first, second = (f"_{_folded(label)}_" for label in classes.tolist())
    header = f"_{_folded(name)}_"
    if second in header and second not in first:
        return False
    if find_classes([name], classes[:1]):
        return True
    return isinstance(classes.tolist()[0], str) and header.endswith(first)


def _readings(names: list[Any], labels: list[Any]) -> Iterator[tuple[list, list]]:
    """Yield the headers and the labels, written ever more loosely."""
    yield names, labels
    values = list(map(_value, labels))
    yield list(map(_value, names)), values
    # polars calls the columns of a bare array column_0, column_1 and so on.
    if all(re.fullmatch(r"column_\d+", str(name)) for name in names):
        return
    if len(names) == 1:
        yield [_value(re.sub(r"^[A-Za-z]+[ _:=]+", "", str(names[0])))], values
        return
    for stems in _without_shared_words(list(map(str, names))):
        yield list(map(_value, stems)), values
        yield list(map(_folded, stems)), list(map(_folded, labels))


def _without_shared_words(names: list[str]) -> Iterator[list[str]]:
    """Yield the names without a start and an end that all of them have, in every way.

    The classes may share some words themselves, as "grade a" and "grade b" do.
    """
    first = names[0]
    cuts = [match.start() for match in re.finditer(_WORD_EDGE, first)]
    starts = [first[:k] for k in cuts if all(n.startswith(first[:k]) for n in names)]
    ends = [first[k:] for k in cuts if all(n.endswith(first[k:]) for n in names)]
    for start in starts:
        for end in reversed(ends):
            yield [name.removeprefix(start).removesuffix(end) for name in names]


def _value(label: Any) -> Any:
    """A CSV file's header is text even where its first column is numbers."""
    try:
        number = Decimal(str(label))
    except InvalidOperation:
        return str(label).strip()
    return number if number.is_finite() else str(label).strip()


def _folded(label: Any) -> str:
    """Write "Not spam" and "not_spam" alike."""
    return re.sub(r"[ _:=]+|(?<=\w)[-.](?=\D)", "_", str(label).strip().casefold())
