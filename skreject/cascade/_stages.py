"""Reading and checking a cascade's list of stages, and their prices."""

from collections.abc import Mapping
from typing import Any

from sklearn.frozen import FrozenEstimator

from skreject._base.fitting import check_classifier
from skreject._base.parts import refuse_veto
from skreject._base.rejector import Rejector, tags_of
from skreject._base.unwrapping import final_estimator
from skreject._utils.inputs import listing
from skreject._utils.params import check_real, refuse


def named_stages(stages: Any) -> dict[str, Any]:
    """Return the stages by name, or none if they are malformed. `fit` then says so."""
    pairs = isinstance(stages, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in stages
    )
    return dict(stages) if pairs else {}


def check_stages(name: str, stages: Any) -> None:
    """Require classifiers that read rows, under names that can nest parameters."""
    if not (named := named_stages(stages)):
        raise refuse(name, "a list of (name, classifier), from cheap to costly", stages)
    if len(named) < len(stages) or any("__" in key for key in named):
        given = [key for key, _ in stages]
        raise refuse(name, "named each differently, and without '__'", given)
    for key, stage in named.items():
        check_classifier(f"{key!r} in {name}", stage)
        refuse_veto(f"{key!r} in {name}", stage)
        tags = tags_of(stage)
        if tags and tags.input_tags.pairwise and not isinstance(stage, FrozenEstimator):
            expected = "one that reads columns, not a precomputed kernel"
            raise refuse(f"{key!r} in {name}", expected, stage)


def read_prices(prices: Any, names: list[str]) -> list[float]:
    """Return each stage's price for one row."""
    prices = {} if prices is None else prices
    if not isinstance(prices, Mapping):
        raise refuse("prices", "None or a dict from a stage's name to price", prices)
    if unknown := [name for name in prices if name not in names]:
        raise ValueError(
            f"prices lists {listing(unknown)}, but the stages are {listing(names)}."
        )
    return [check_real(f"prices[{name!r}]", prices.get(name, 0), 0) for name in names]


def refuse_own_gate(what: str, model: Any, cost: float) -> None:
    """Refuse the settings of a stage that a cascade cannot keep."""
    rejector = final_estimator(model)
    if not isinstance(rejector, Rejector):
        return
    settings = rejector._gate_parameters()
    agreeing = {name for name in ("cost", "theta") if settings.get(name) == cost}
    if dropped := [name for name in settings if name not in agreeing]:
        raise ValueError(
            f"{what} is a {type(rejector).__name__}, whose {' and '.join(dropped)} "
            "would not hold for the cascade, which sets the gates and the costs "
            "itself. Put that wrapper round the whole cascade."
        )
