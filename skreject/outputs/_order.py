"""Which column of some stored outputs is for which class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.headers import find_classes, in_natural_order, match_headers
from skreject._utils.inputs import listing
from skreject._utils.tables import are_placeholders

_PASS_CLASSES = "Pass classes, in the order of the columns."


def confirm_order(classes: NDArray, names: list[Any]) -> None:
    """Refuse the order that the user gave, if the headers spell out another."""
    if are_placeholders(names):
        return
    is_text = isinstance(classes.tolist()[0], str)
    if len(names) == 1:
        # A number in a lone header may be that of a model or a fold.
        is_contrary = is_text and match_headers(names, classes).tolist() == [[1, 0]]
    else:
        places = find_classes(names, classes) or range(len(classes))
        named = classes[np.argsort(places)].tolist()
        only_counts = classes.dtype.kind in "iuf" and named == sorted(named)
        is_contrary = named != classes.tolist() and not only_counts
    if is_contrary:
        raise ValueError(
            f"classes is in the order {listing(classes)}, but the columns are "
            f"{listing(names)}. Put both in one order. A lone column is for the last."
        )


def find_order(classes: NDArray, names: list[Any], width: int) -> NDArray:
    """Return the sorted classes in the order of the columns, unless that is unclear."""
    is_named = np.zeros((width, len(classes)), dtype=bool)
    if not are_placeholders(names):
        is_named = match_headers(names, classes)

    if not is_named.any():
        natural = in_natural_order(classes)
        if natural != classes.tolist():
            raise ValueError(
                f"The labels are text, which sorts as {listing(classes)}, but the "
                f"columns may as well be for {listing(natural)}. {_PASS_CLASSES}"
            )
        return classes

    if width == 1:
        if not is_named[0, 1]:
            raise ValueError(
                f"One column is for the second class, {listing(classes[1:])}, but "
                f"this one is called {names[0]!r}. Pass classes, with the class "
                "that it is for last."
            )
        return classes

    places = find_classes(names, classes)
    if places is None:
        raise ValueError(
            f"The columns {listing(names)} name some of the classes "
            f"{listing(classes)}, but not one each. Rename them. Or pass classes, in "
            "the order of the columns."
        )
    return classes[np.argsort(places)]
