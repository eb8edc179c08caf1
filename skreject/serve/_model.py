"""A model as it is served: one state of it, with its name and its form of request."""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from skreject._base.buyers import Buyer
from skreject._base.decision import final_estimator, require_rejector, transformers_of
from skreject._base.parts import parts_of
from skreject._base.rejector import Rejector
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
    #: The fitted rejectors in it, at any depth.
    parts: list[Rejector]

    @classmethod
    def of(cls, model: Any, example: Any) -> Self:
        require_rejector(model)
        steps = transformers_of(model)
        rejector = copy.copy(final_estimator(model))
        rejector._check_fitted()
        form = rows_of(declared_form(model, example), rejector, is_first=not steps)
        parts = [part for part in parts_of(rejector) if isinstance(part, Rejector)]
        contents = read_contents((steps, rejector))
        served = cls(
            steps=steps,
            rejector=rejector,
            fingerprint=contents.fingerprint,
            only_computes=contents.only_computes,
            form=form,
            checker=request_type(form, has_proba=hasattr(rejector, "predict_proba")),
            transform_output=rejector._schema.get("transform_output", "default"),
            parts=[part for part in parts if part.__sklearn_is_fitted__()],
        )
        if np.inf in served._spending_limits:
            raise ValueError(
                "Its oracle has no limit, so one request could spend any amount. Give "
                "the learner a CachedOracle(oracle, path, max_spend=...), with "
                "set_params. Or set its oracle to None, and send the results yourself."
            )
        return served

    def is_state_of(self, model: Any) -> bool:
        """Tell whether the model's rejector is still as it was."""
        now, then = vars(final_estimator(model)).copy(), vars(self.rejector)
        return all(name in then and value is then[name] for name, value in now.items())

    @property
    def _spending_limits(self) -> list[float]:
        return [p._spending_limit() for p in self.parts if isinstance(p, Buyer)]

    @property
    def can_spend(self) -> bool:
        """Whether a call may cost money, and so must never be repeated."""
        is_paid = any(part._calls_paid_model for part in self.parts)
        return is_paid or any(self._spending_limits)
