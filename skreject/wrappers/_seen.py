"""Recognising rows that a `RiskThresholdWrapper` has used before."""

from typing import Any, TypedDict

from numpy.typing import NDArray

from skreject._gates.repeats import are_among, sketch
from skreject.wrappers._row_hash import fingerprints


class Learned(TypedDict):
    """What a model keeps of the rows that it learned from. It holds none of them."""

    sketch: NDArray
    n_rows: int


def note_learned(X: Any, rows: NDArray | None) -> Learned | None:
    """Return the record of these rows of X, or None if nothing learned from any."""
    if rows is None:
        return None
    return Learned(sketch=sketch(fingerprints(X)[rows]), n_rows=len(rows))


def refuse_learned(learned: Learned | None, X: Any, name: str) -> None:
    """Refuse rows of which some have trained the model, beyond any natural copies."""
    if learned and are_among(learned["sketch"], learned["n_rows"], fingerprints(X)):
        raise ValueError(
            f"{name} holds rows that this model learned from in fit. It errs less on "
            "those than on new ones, so the certificate would be false. fit has "
            "already certified the model, on rows that it held out. To certify it "
            "again, pass only rows that fit has not had."
        )
