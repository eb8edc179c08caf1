"""What a model's fitted encoders and imputers show of an X that was not recorded."""

from typing import Any

import numpy as np

from skreject._base.parts import parts_of
from skreject._utils.cell_types import Description, describe_objects
from skreject._utils.inputs import listing

GIVE_A_FRAME = (
    "give some training rows as the example: a frame in make_app, or the file of "
    "X.head().to_pickle('rows.pkl') after --example"
)


def with_known_gaps(
    model: Any, columns: dict[str, Description]
) -> dict[str, Description]:
    """Give columns of objects the gap that the steps know, whatever an example has."""
    if not any(map(_holds_objects, columns.values())):
        return columns
    known = []
    for step in parts_of(model):
        fitted = vars(step)
        for categories in fitted.get("categories_", ()):
            known += list(categories) if categories.dtype == object else []
        if getattr(fitted.get("statistics_"), "dtype", None) == object:  # noqa: E721
            known.append(step.missing_values)
    gaps = describe_objects(known).get("gaps")
    return {
        name: column | {"gaps": gaps} if gaps and _holds_objects(column) else column
        for name, column in columns.items()
    }


def _holds_objects(column: Description) -> bool:
    return bool(column.get("dtype", column["type"]) in ("object", "text"))


def require_float_widths(model: Any, form: dict[str, Any]) -> None:
    """Refuse to send 0.1 to a step that compares it with the float32 of 0.1."""
    columns = form["columns"] or {"X": form["cell"]}
    numbers = [name for name, column in columns.items() if column["type"] == "number"]
    unknown = [name for name in numbers if "dtype" not in columns[name]]
    if unknown and "numbered" not in form and any(map(_cuts_float32, parts_of(model))):
        raise ValueError(
            "One of its steps was fitted on float32, and it has no record of which of "
            f"{listing(unknown)} that was. Fit it again, as a whole, or {GIVE_A_FRAME}."
        )


def _cuts_float32(step: Any) -> bool:
    """Tell whether an encoder or a binner holds a number that only float32 gives."""
    for name in "categories_", "bin_edges_", "quantiles_":
        learned = [np.ravel(each) for each in vars(step).get(name, ())]
        for values in (each for each in learned if each.dtype.kind == "f"):
            with np.errstate(over="ignore"):
                single = values.astype(np.float32)
            as_sent = single.astype(str).astype(float)
            if ((single == values) & (as_sent != values)).any():
                return True
    return False
