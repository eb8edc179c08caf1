"""A model as it is served: one state of it, with its name and its form of request."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from skreject._base.buyers import Buyer
from skreject._base.parts import parts_of
from skreject._base.rejector import Rejector
from skreject._base.unwrapping import final_estimator, require_rejector, transformers_of
from skreject.serve._contents import read_contents
from skreject.serve._declared import declared_form
from skreject.serve._forms import Rows, rows_of
from skreject.serve._requests import request_type


@dataclass(frozen=True)
class ServedModel:
    """`update` and `certify` replace a rejector's attributes, which leaves this be."""

    steps: tuple[Any, ...]
    #: A shallow copy.
    rejector: Any
    fingerprint: str
    only_computes: bool
    form: Rows
    checker: TypeAdapter
    transform_output: str
    #: Each fitted learner in it, at any depth, with the oracle that it had.
    oracles: list[tuple[Buyer, Any]]
    #: Whether a call may cost money, and so must never be repeated.
    can_spend: bool

    @classmethod
    def of(cls, model: Any, example: Any) -> Self:
        require_rejector(model)
        steps = transformers_of(model)
        rejector = copy.copy(final_estimator(model))
        rejector._check_fitted()
        form = rows_of(declared_form(model, example), rejector, is_first=not steps)

        parts = [part for part in parts_of(rejector) if isinstance(part, Rejector)]
        fitted = [part for part in parts if part.__sklearn_is_fitted__()]
        buyers = [part for part in fitted if isinstance(part, Buyer)]
        limits = [buyer._spending_limit() for buyer in buyers]
        if np.inf in limits:
            raise ValueError(
                "Its oracle has no limit, so one request could spend any amount. Give "
                "the learner a CachedOracle(oracle, path, max_spend=...), with "
                "set_params. Or set its oracle to None, and send the results yourself."
            )

        contents = read_contents((steps, rejector))
        return cls(
            steps=steps,
            rejector=rejector,
            fingerprint=contents.fingerprint,
            only_computes=contents.only_computes,
            form=form,
            checker=request_type(form, has_proba=hasattr(rejector, "predict_proba")),
            transform_output=rejector._schema.get("transform_output", "default"),
            oracles=[(buyer, buyer.oracle) for buyer in buyers],
            can_spend=any(limits) or any(part._calls_paid_model for part in fitted),
        )

    def is_state_of(self, model: Any) -> bool:
        """Tell whether the model still has these steps, attributes and oracles."""
        now = vars(final_estimator(model)).copy()  # Another thread may be changing it.
        then = vars(self.rejector)
        return (
            all(name in then and value is then[name] for name, value in now.items())
            and list(map(id, transformers_of(model))) == list(map(id, self.steps))
            and all(buyer.oracle is oracle for buyer, oracle in self.oracles)
        )
