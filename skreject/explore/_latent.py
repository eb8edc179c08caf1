"""Layers that model the hidden class.

A layer with few bought rows borrows others at a tenth of the weight. Their values of
the candidate are estimated from the observed columns, so nothing is read or paid.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import Pipeline

from skreject._base.gate import Verdict
from skreject._utils.blas import one_blas_thread
from skreject._utils.tables import as_array
from skreject._utils.training import TrainingSet
from skreject._utils.warn import warn
from skreject.explore._default import BlockScaler
from skreject.explore._trial import Evaluator
from skreject.hidden.trials import LayerClassifier, fit_and_try, try_quickly


@dataclass(frozen=True)
class LatentLayer:
    """Makes each layer a `HiddenClassClassifier`. It offers what `GivenLayer` does."""

    evaluator: Evaluator

    def tune(
        self, data: TrainingSet, blocks: list[int], *, quick: bool = False
    ) -> tuple[Any, Verdict]:
        """Return the layer, which is fitted unless `quick`, and its trial."""
        layer = self.untuned(data, blocks)
        scaled = replace(data, X=layer["scale"].fit_transform(data.X))
        if quick:
            trial = try_quickly(scaled, self.evaluator.seed)
        else:
            trial = fit_and_try(layer["latent"], scaled)
        return layer, self.evaluator.mark([(np.arange(len(data.y)), trial)], data.y)

    def untuned(self, data: TrainingSet, blocks: list[int]) -> Any:
        # The learner's own cost may be above 1, and a layer's decides nothing.
        model = LayerClassifier(scaling="auto", random_state=self.evaluator.seed)
        return Pipeline([("scale", BlockScaler(blocks)), ("latent", model)])


def latent_layer(
    evaluator: Evaluator, theta: float | None, for_money: bool
) -> LatentLayer:
    """Return the maker of latent layers, or refuse settings that they cannot follow."""
    if theta is not None:
        raise ValueError(
            "theta has no effect, since latent layers have none. Unset it."
        )
    if for_money:
        warn(
            "Latent layers reject the hidden class whatever that costs, so they may "
            "miss the least total. Leave error_cost unset, or give another estimator."
        )
    if evaluator.cost_matrix is not None:
        raise ValueError(
            "Latent layers take no cost_matrix, so their labels would ignore it. Use "
            "the default layer, or leave cost_matrix out."
        )
    return LatentLayer(evaluator)


def guess_columns(observed: Any, is_known: NDArray, known: Any) -> NDArray:
    """Return further columns for all rows, from their values in some of them."""
    X = BlockScaler([observed.shape[1]]).fit_transform(observed)
    known = SimpleImputer(keep_empty_features=True).fit_transform(as_array(known))
    # Scaled rows are 2 apart in the mean square, so this is twice the usual heuristic.
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=1.0)
    mean = known.mean(axis=0)
    values = np.empty((len(is_known), known.shape[1]))
    values[is_known] = known
    with one_blas_thread():
        ridge.fit(X[is_known], known - mean)
        values[~is_known] = ridge.predict(X[~is_known]) + mean
    return values
