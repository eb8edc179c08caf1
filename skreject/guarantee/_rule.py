"""What a certified gate does, in the user's terms: "toxic if p >= 0.66, ...".

A number is written with as few digits as decide every certifying row as the gate does.
It is rounded to the strict side, since the rows may come from above a cut-off.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skreject._base.gate import Gate, Rating, split_rows
from skreject._base.rounding import NEAR
from skreject._base.stand_in import scores_answers
from skreject._base.unwrapping import final_estimator, is_rejector, transformers_of
from skreject.outputs.precomputed import (
    name_confidence,
    name_probability,
    stated_confidence,
)
from skreject.wrappers.rater import Rater

_LEAST_DIGITS = 3
_MOST_DIGITS = 17
# The cell of a split tie is too wide for more.
_TIE_DIGITS = 5
# Of many classes, a rule names so many.
_MOST_CLAUSES = 8
_SIGNS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}


class Measure(NamedTuple):
    """A number that the user can compute for each row, and where the gate cuts it."""

    name: str
    values: NDArray
    cut: float
    #: Whether the rows below the cut pass, and not those above it.
    falls: bool = False


def write_rules(
    rater: Rater, gate: Gate, rating: Rating, answered: NDArray, n_subgroups: int
) -> list[str]:
    """Return each subgroup's rule. The gate has an axis for those, and for classes."""
    rules = []
    (known,) = np.nonzero(rating.is_rated & (rating.subgroup >= 0))
    for subgroup, members in enumerate(split_rows(rating.subgroup[known], n_subgroups)):
        rows = known[members]
        own = gate.of_subgroup(subgroup)
        rules.append(_write_rule(rater, own, rating.take(rows), answered[rows]))
    return rules


def _write_rule(rater: Rater, gate: Gate, rating: Rating, answered: NDArray) -> str:
    if _ranks_by_probability(rater):  # None exceeds 1.
        is_open = gate.threshold - gate.tolerance <= 1
        gate = gate._replace(threshold=np.where(is_open, gate.threshold, np.inf))
    if np.all(gate.threshold == np.inf):
        return "reject every row"
    clauses = _in_probabilities(rater, gate, rating, answered)
    if clauses is None:
        clauses = _in_confidences(rater, gate, rating, answered)
    if (n_more := len(clauses) - _MOST_CLAUSES) > 0:
        clauses[_MOST_CLAUSES:] = [f"{n_more} more thresholds as in threshold_"]
    return f"{', '.join(clauses)}, otherwise reject"


def _in_probabilities(
    rater: Rater, gate: Gate, rating: Rating, answered: NDArray
) -> list[str] | None:
    """Of two classes, say where one probability must lie, if that is all the rule."""
    classes = rater.classifier.classes_.tolist()
    takes_likelier = _ranks_by_probability(rater) and rater.trust is not None
    if len(classes) != 2 or not takes_likelier or rating.scores is None:
        return None
    shown, name = name_probability(_reader_of_x(rater)) or (1, f"P({classes[1]})")
    values = rating.scores[:, shown]
    clauses = []
    for code in shown, 1 - shown:
        own = gate.of_subgroup(code)
        if own.threshold == np.inf:
            continue
        measure = Measure(name, values, own.threshold)
        if code != shown:
            measure = Measure(name, values, _doubt_of(own), falls=True)
        passes = answered & (rating.code == code)
        if own.threshold + own.tolerance <= 0.5:
            condition = _when_likelier(measure, passes, wins_ties=code == 0)
        else:
            condition = _condition(measure, own, passes)
        if condition is None:
            return None
        clauses.append(f"{_name_class(classes[code])} if {condition}")
    return clauses


def _when_likelier(measure: Measure, passes: NDArray, *, wins_ties: bool) -> str | None:
    """Return the comparison with one half, if just these rows pass it."""
    sign = ("<" if measure.falls else ">") + ("=" if wins_ties else "")
    is_exact = np.array_equal(_SIGNS[sign](measure.values, 0.5), passes)
    return f"{measure.name} {sign} 0.5" if is_exact else None


def _in_confidences(
    rater: Rater, gate: Gate, rating: Rating, answered: NDArray
) -> list[str]:
    """Say how sure the model must be of its best guess, for all classes or for each."""
    name = "its probability" if _ranks_by_probability(rater) else "score_samples"
    if rater.confidence is stated_confidence and (stand_in := _reader_of_x(rater)):
        name = name_confidence(stand_in)
    classes = rater.classifier.classes_.tolist()
    alike = defaultdict(list)
    for code, fields in enumerate(np.column_stack(gate).tolist()):
        alike[Gate(*fields)].append(code)
    is_score = scores_answers(rater.classifier)

    clauses = []
    for own, codes in alike.items():
        if own.threshold == np.inf or (is_score and codes == [0]):
            continue
        if is_score:
            clause = "use the answer"
        elif len(alike) == 1:
            clause = "the best guess"
        elif len(codes) > _MOST_CLAUSES:
            clause = f"a best guess among {len(codes)} classes (see threshold_)"
        else:
            names = (_name_class(classes[code]) for code in codes)
            clause = f"a best guess of {' or '.join(names)}"
        if own.threshold > -np.inf:
            rows = np.isin(rating.code, codes)
            condition = _least_confidence(name, own, rating.take(rows), answered[rows])
            clause += f" if {condition}"
        clauses.append(clause)
    return clauses


def _least_confidence(name: str, gate: Gate, rating: Rating, passes: NDArray) -> str:
    confidence = Measure(name, rating.confidence, gate.threshold)
    condition = _condition(confidence, gate, passes)
    if condition is None and rating.doubt is not None:  # They may all round to 1.
        doubt = Measure(f"1 - {name}", rating.doubt, _doubt_of(gate), falls=True)
        condition = _condition(doubt, gate, passes)
    return condition or f"{name} >= {gate.threshold!r}"


def _ranks_by_probability(rater: Rater) -> bool:
    is_plain = rater.confidence == "auto" and not is_rejector(rater.classifier)
    return is_plain and hasattr(rater.classifier, "predict_proba")


def _reader_of_x(rater: Rater) -> Any:
    """Return the classifier at the end, unless steps change the columns before it."""
    if transformers_of(rater.classifier):
        return None
    return final_estimator(rater.classifier)


def _name_class(label: Any) -> str:
    return label if isinstance(label, str) else f"class {label}"


def _doubt_of(gate: Gate) -> float:
    is_stretched = gate.ceiling == 1 and gate.doubt < NEAR
    return float(gate.doubt if is_stretched else 1 - gate.threshold)


def _condition(measure: Measure, gate: Gate, passes: NDArray) -> str | None:
    """Return the shortest comparison that just these rows pass, if any is exact."""
    name, values, cut, falls = measure
    closed, strict = ("<=", "<") if falls else (">=", ">")
    if gate.tie_proba < 1 and (np.abs(values - cut) <= gate.tolerance).any():
        tie = f"{gate.tie_proba:.0%} of the rows at that"
        return f"{name} {strict} {cut:.{_TIE_DIGITS}g} (and for {tie})"
    margin = gate.tolerance if gate.tie_proba < 1 else -gate.tolerance
    cut += -margin if falls else margin
    for number in _roundings(cut):
        signs = [closed, strict]
        if _SIGNS[strict](cut, number):
            # On the lax side, only a level that has been seen to fail will do.
            signs = [strict] if (values == number).any() else []
        for sign in signs:
            if np.array_equal(_SIGNS[sign](values, number), passes):
                return f"{name} {sign} {number!r}"
    return None


def _roundings(number: float) -> Iterator[float]:
    """Yield the decimals on either side of a number, the short and near ones first."""
    exponent = math.floor(math.log10(abs(number))) if number else 0
    for n_digits in range(_LEAST_DIGITS, _MOST_DIGITS + 1):
        places = n_digits - 1 - exponent
        nearest = round(float(number), places)
        yield nearest
        yield round(nearest + math.copysign(10.0**-places, number - nearest), places)
