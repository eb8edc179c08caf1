"""The form that X had in `fit`, which requests are checked against and built in."""

from itertools import zip_longest
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from skreject._base.outside import look_outside
from skreject._base.rejector import Rejector
from skreject._base.unwrapping import final_estimator, transformers_of
from skreject._utils import tables
from skreject._utils.form import read_form
from skreject._utils.inputs import listing
from skreject._utils.tables import column_names


def other_headers(X: Any) -> list[str]:
    """Return a frame's headers if they are no names, as integers are not."""
    return [] if column_names(X) else list(map(str, tables.headers(X)))


def record_columns(estimator: Any, X: Any) -> None:
    """Note the schema of X, and its names if it has any."""
    estimator._schema = read_form(X) | {
        "headers": other_headers(X),
        "has_number_categories": tables.has_number_categories(X),
        "transform_output": get_config()["transform_output"],
        "before_steps": _forms_before_steps(estimator),
    }
    if names := column_names(X):
        estimator.feature_names_in_ = np.array(names, dtype=object)


def _forms_before_steps(estimator: Any) -> dict[str, dict[str, Any]]:
    """Return the form of X for each Pipeline that ends in a rejector, by its steps."""
    if not isinstance(estimator, Rejector):
        return {}
    outside = look_outside(estimator)
    forms = {}
    for pipeline, X in zip(outside.pipelines, outside.inputs, strict=True):
        if final_estimator(pipeline) is estimator and transformers_of(pipeline):
            forms[_name_the_steps(pipeline)] = read_form(X)
    return forms


def _name_the_steps(model: Any) -> str:
    return " ".join(type(step).__name__ for step in transformers_of(model))


def form_of_input(model: Any) -> dict[str, Any] | None:
    """Return the form of X that a fitted model takes, through any steps.

    It is None if the rejector was not fitted behind those steps.
    """
    schema = final_estimator(model)._schema
    steps = transformers_of(model)
    if not steps:
        return schema
    form = schema.get("before_steps", {}).get(_name_the_steps(model))
    names = getattr(steps[0], "feature_names_in_", None)
    if form is None or form["columns"] is None or names is None:
        return form
    # A step may have added columns to the user's frame before we saw it.
    columns = form["columns"]
    if not columns.keys() >= set(names):
        return None
    return form | {"columns": {name: columns[name] for name in names}}


def check_columns(estimator: Any, X: Any) -> bool:
    """Refuse columns that are not those of `fit`. Return whether both have names."""
    check_order_of_headers(estimator, X)
    # scikit-learn 1.8 does not recognise newer polars frames, so we compare names.
    if not (hasattr(estimator, "feature_names_in_") and (given := column_names(X))):
        return False
    expected = estimator.feature_names_in_.tolist()
    # LightGBM reports the spaces in its names as underscores.
    if given == expected or [name.replace(" ", "_") for name in given] == expected:
        return True
    # scikit-learn's checks require this wording.
    message = "The feature names should match those that were passed during fit.\n"
    for title, names in (
        ("unseen at fit time", set(given) - set(expected)),
        ("seen at fit time, yet now missing", set(expected) - set(given)),
    ):
        if names:
            message += f"Feature names {title}:\n"
            message += "".join(f"- {name}\n" for name in sorted(names)[:10])
    if set(given) == set(expected):
        moved = [a for a, b in zip_longest(given, expected) if a != b]
        message += "Feature names must be in the same order as they were in fit.\n"
        message += f"Out of place: {listing(moved)}. "
    elif set(expected) - set(given):
        message += "Add the missing columns. A test that is yet to be done holds NaN. "
    raise ValueError(message + "Pass X[list(model.feature_names_in_)].")


def check_order_of_headers(estimator: Any, X: Any) -> None:
    """Refuse `other_headers` that have moved. scikit-learn checks only names."""
    fitted = vars(estimator).get("_schema", {}).get("headers")
    if not fitted:
        return
    given = other_headers(X)
    if given != fitted and sorted(given) == sorted(fitted):
        raise ValueError(
            f"X has the columns of fit in another order: {listing(tables.headers(X))}. "
            "They are read by position, so put them in the order of fit."
        )


def check_request(rejector: Any, X: Any) -> None:
    """As `check_columns`, for an X that goes to a user's classifier as it is.

    LightGBM and XGBoost read a frame's categories by their codes, and an array's by
    their values.
    """
    schema = rejector._schema
    if type(X) is np.ndarray and not schema["has_number_categories"]:
        return  # It has nothing to compare, and a one-row request has no time to lose.
    check_columns(rejector, X)
    if schema["has_number_categories"]:
        if not tables.headers(X):
            raise ValueError(
                "X was a frame with a category of numbers in fit, and is now no frame. "
                "A classifier may take those numbers for other categories. Pass a "
                "frame with the dtypes of fit."
            )
    elif schema["container"] == "array" and tables.has_number_categories(X):
        raise ValueError(
            "X has a category of numbers, and had none in fit. A classifier may read "
            "its codes in place of the numbers. Pass X.to_numpy()."
        )


def is_plain_request(estimator: Any, X: Any) -> bool:
    """Tell whether X is one row of floats that `validate_input` would pass as it is.

    This takes a twentieth of that function's time, which is much of such a request's.
    """
    return (
        type(X) is np.ndarray
        and X.shape == (1, estimator.n_features_in_)
        and X.dtype.char in "fd"
        and not hasattr(estimator, "feature_names_in_")
        and bool(np.isfinite(X).all())
    )


def validate_input(estimator: Any, X: Any, *, reset: bool, **options: Any) -> Any:
    """As `validate_data`, with our reading of the column names.

    X is converted only if there are `options` for `check_array`.
    """
    if not reset and check_columns(estimator, X):
        where = {"estimator": estimator, "input_name": "X"}
        return check_array(X, **where, **options) if options else X
    skip = not options
    checked = validate_data(estimator, X, reset=reset, skip_check_array=skip, **options)
    if reset:
        record_columns(estimator, X)
    return checked
