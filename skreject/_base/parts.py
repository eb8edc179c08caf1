"""The estimators inside a model."""

from collections.abc import Iterator
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier

from skreject._base.holder import Holder
from skreject._base.marker import is_auto
from skreject._base.rejector import Rejector
from skreject._base.unwrapping import final_estimator, transformers_of
from skreject._utils.params import refuse
from skreject._utils.tables import column_names

#: A fitted estimator, after the transformers that X goes through on its way there.
Reached = tuple[tuple[Any, ...], Any]


def parts_of(model: Any) -> Iterator[Any]:
    """Yield a model and all estimators that it holds, as templates or as fitted."""
    seen = set()
    waiting = [model]
    while waiting:
        part = waiting.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, list | tuple):
            waiting.extend(part)
        elif _is_model(part):
            yield part
            waiting.extend(filter(_may_hold_models, vars(part).values()))


def _is_model(value: Any) -> bool:
    """scikit-learn's pair of a classifier and its calibrator has no parameters."""
    kind = type(value)
    has_methods = hasattr(kind, "get_params") or hasattr(kind, "predict_proba")
    return isinstance(value, Holder) or (has_methods and hasattr(value, "__dict__"))


def _may_hold_models(value: Any) -> bool:
    """Judge a list by its first item, so that no long list of numbers is walked."""
    if not isinstance(value, list | tuple):
        return _is_model(value)
    return len(value) > 0 and (_is_model(value[0]) or isinstance(value[0], tuple))


def reach(model: Any, transformers: tuple[Any, ...] = ()) -> Iterator[Reached]:
    """Yield the fitted estimators whose input we can work out, from the outside in."""
    transformers += transformers_of(model)
    final = final_estimator(model)
    yield transformers, final
    for member in _members(final):
        yield from reach(member, transformers)


def _members(model: Any) -> list[Any]:
    """Return the fitted classifiers to which a model is known to hand X as it is."""
    if isinstance(model, CalibratedClassifierCV):
        return [pair.estimator for pair in model.calibrated_classifiers_]
    if isinstance(model, VotingClassifier | StackingClassifier | OneVsRestClassifier):
        return list(model.estimators_)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return [getattr(model, "estimator_", model.estimator)]
    if isinstance(model, Holder):
        return model._members()
    return []


def _rejectors_in_line(model: Any) -> Iterator[Rejector]:
    """Yield a fitted rejector, and any that it wraps with nothing in between."""
    if isinstance(final := final_estimator(model), Rejector):
        yield final
        for member in _members(final):
            yield from _rejectors_in_line(member)


def spends_directly(model: Any) -> bool:
    """Tell whether a fitted model is a cascade with prices, or wrappers round one."""
    return any(rejector._spends for rejector in _rejectors_in_line(model))


def passes_over_directly(model: Any) -> bool:
    """The same for a cascade that passes over the stages whose outputs are missing."""
    return any(rejector._passes_over for rejector in _rejectors_in_line(model))


def cascades_that_pass_over(model: Any) -> list[Reached]:
    """Return all such cascades in a fitted model whose input we can work out."""
    return [
        (transformers, part)
        for transformers, part in reach(model)
        if isinstance(part, Rejector) and part._passes_over
    ]


def find_method(model: Any, method: str) -> Reached | None:
    """Return the one estimator in a fitted model that offers a method, if any does."""
    for transformers, part in reach(model):
        if hasattr(part, method):
            return transformers, part
        if len(_members(part)) != 1:
            break
    return None


def spends_anywhere(model: Any) -> bool:
    """Tell whether there is a cascade with prices in a fitted model, however deep."""
    rejectors = (part for part in parts_of(model) if isinstance(part, Rejector))
    return any(part.__sklearn_is_fitted__() and part._spends for part in rejectors)


def own_veto(model: Any) -> Any:
    """Return a wrapper's veto, fitted if the wrapper is, or None."""
    if not isinstance(model, Rejector):
        return None
    veto = getattr(model, "veto_", getattr(model, "veto", None))
    return None if is_auto(veto) else veto


def has_veto(model: Any) -> bool:
    """Tell whether the model, or any estimator inside it, vetoes rows."""
    return any(own_veto(part) is not None for part in parts_of(model))


def refuse_veto(name: str, model: Any) -> None:
    """Refuse a stage or layer with a veto, which a cascade would not keep."""
    if has_veto(model):
        hint = "Put the veto on a wrapper round the whole cascade."
        raise refuse(name, "free of any veto", model, hint)


def refuse_hidden_veto(classifier: Any) -> None:
    """Refuse a fitted classifier with a veto whose rows we could not tell."""
    for _, part in reach(classifier):
        if not _members(part) and has_veto(part):
            raise ValueError(
                f"A wrapper inside {type(part).__name__} has a veto, and there is no "
                "telling which rows reach it, so vetoed rows would be answered. Put "
                "the veto on the outermost wrapper."
            )


def optional_columns(model: Any, X: Any) -> dict[int, float]:
    """Return the `_optional_columns` of the cascades in a model, as positions in X."""
    found: dict[int, float] = {}
    for transformers, part in reach(model):
        if isinstance(part, Rejector):
            found |= trace_back(part._optional_columns(), transformers, part, X)
    return found


def trace_back(
    columns: dict[int, float], transformers: tuple[Any, ...], part: Any, X: Any
) -> dict[int, float]:
    """Restate positions in a part's input as positions in X.

    After transformers, only a column that has kept its name can be found.
    """
    if not transformers:
        return columns
    own_names = getattr(part, "feature_names_in_", None)
    if own_names is None:
        return {}
    place = {name: position for position, name in enumerate(column_names(X))}
    by_name = {own_names[position]: stage for position, stage in columns.items()}
    return {place[name]: stage for name, stage in by_name.items() if name in place}
