"""Reaching a rejector through the objects that hide its methods."""

from __future__ import annotations

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skreject._base.gate import Verdict
from skreject._base.rejector import Rejector
from skreject._utils.tables import has_no_rows


def is_search(model: Any) -> bool:
    """Tell whether the model is a search object. They share no public base."""
    return all(
        name in vars(model) for name in ("estimator", "cv", "return_train_score")
    )


def _inside(model: Any) -> Any:
    """Return the model that this one hands its predictions to, or None."""
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, Pipeline):
        return model.steps[-1][1]
    if hasattr(model, "__dict__") and is_search(model):
        return getattr(model, "best_estimator_", model.estimator)
    return None


def final_estimator(model: Any) -> Any:
    """Return the estimator at the end of any Pipelines, searches and freezes."""
    while (inner := _inside(model)) is not None:
        model = inner
    return model


def is_rejector(model: Any) -> bool:
    """Tell whether the model is a rejector, or hands its predictions to one."""
    return isinstance(final_estimator(model), Rejector)


def require_rejector(model: Any) -> None:
    """Refuse a model whose predictions do not come from a rejector."""
    if not is_rejector(model):
        raise TypeError(
            f"{type(final_estimator(model)).__name__} is not a rejector. The rejector "
            "must be outermost, with only a Pipeline, a search object or a "
            "FrozenEstimator round it: put calibration and ensembles inside it."
        )


def unwrap(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the rejector inside a model, and X as it reaches that rejector.

    Pipelines and search objects forward no custom method. Use this to call one,
    such as `recalibrate` or `required_features`.

    Parameters
    ----------
    model : estimator
        A fitted rejector, inside any nesting of ``Pipeline``, search object and
        ``FrozenEstimator``.
    X : array-like of shape (n_samples, n_features)
        Rows as `model` takes them.

    Returns
    -------
    rejector : estimator
        The outermost rejector itself, not a copy.
    X : array-like
        The rows after the transformers before it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.pipeline import make_pipeline
    >>> from skreject import RejectOptionClassifier, unwrap
    >>> X, y = load_iris(return_X_y=True)
    >>> model = make_pipeline(PCA(2), RejectOptionClassifier(GaussianNB())).fit(X, y)
    >>> rejector, reduced = unwrap(model, X)
    >>> rejector.theta_, reduced.shape
    (0.2, (150, 2))
    """
    require_rejector(model)
    return descend(model, X)


def transformers_of(model: Any) -> tuple[Any, ...]:
    """Return the fitted steps that X goes through before the final estimator."""
    transformers = []
    while (inner := _inside(model)) is not None:
        if isinstance(model, Pipeline):
            for _, step in model.steps[:-1]:
                # Samplers, as in imbalanced-learn, act in `fit` only.
                if not (step in (None, "passthrough") or hasattr(step, "fit_resample")):
                    transformers.append(step)
        elif is_search(model) and not hasattr(model, "best_estimator_"):
            raise NotFittedError(
                f"This {type(model).__name__} has no best_estimator_. Fit it, with "
                "refit enabled."
            )
        model = inner
    return tuple(transformers)


def transform(transformers: tuple[Any, ...], X: Any) -> Any:
    """Put X through each in turn."""
    for step in transformers:
        X = step.transform(X)
    return X


def descend(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the final estimator of a fitted model, and X as it reaches that."""
    return final_estimator(model), transform(transformers_of(model), X)


def past_plain_pipelines(model: Any, X: Any) -> tuple[Any, Any]:
    """As `descend`, unless a subclass on the way might predict in its own manner."""
    outer = model
    while (inner := _inside(outer)) is not None:
        if not type(outer).__module__.startswith("sklearn."):
            return model, X
        outer = inner
    return descend(model, X)


def verdict_of(model: Any, X: Any) -> Verdict:
    """Return all that the rejector inside a model makes of X."""
    if has_no_rows(X):
        require_rejector(model)
        final_estimator(model)._check_fitted()
        return Verdict.gather([], n_rows=0)
    rejector, X = unwrap(model, X)
    return rejector._decide(X)
