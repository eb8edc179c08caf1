"""Two ways in which a Pipeline's steps can take a cell for something else.

pandas reads a number as nanoseconds since 1970, and an encoder that was fitted on None
reads NaN as a new category. Neither raises an error, so the steps are asked. That takes
a row that they accept, which the first request provides.
"""

from dataclasses import replace
from typing import Any

from skreject._base.decision import transformers_of
from skreject.serve._answers import Rows, through_steps
from skreject.serve._cells import ISO_DATES, RequestColumn
from skreject.serve._frames import CellError, FrameRows
from skreject.serve._trials import MOST_TRIED_COLUMNS, TIME, WORD, digest, steps_take

_EPOCH_SECONDS = 1_720_949_400  # This is `TIME`.
_AS_NANOSECONDS = "1970-01-01T00:00:01.720949400"
# In any coarser unit this would be thousands of years, so it is read as it was meant.
_LEAST_NANOSECONDS = 10**17


class Quirks:
    """What the steps are found to do. It is a fact about the model, and is kept."""

    def __init__(self, model: Any, form: Rows) -> None:
        self._model = model
        self._form = form
        self._dates: list[str] = []
        self._is_settled = not transformers_of(model)

    def form_for(self, rows: list[Any]) -> Rows:
        """Return the form to build the rows in. Raise if a date is a number."""
        if not self._is_settled and isinstance(self._form, FrameRows):
            self._ask(self._form, rows[0])
        for name in self._dates:
            for number, row in enumerate(rows):
                cell = row[name]
                if not isinstance(cell, str | None) and abs(cell) < _LEAST_NANOSECONDS:
                    raise CellError(ISO_DATES, number, name)
        return self._form

    def _ask(self, form: FrameRows, row: dict[str, Any]) -> None:
        if not steps_take(self._model, form, row):
            return
        columns = dict(form.columns)
        open_types = "undeclared", "text", "boolean"
        names = [name for name in columns if columns[name].type in open_types]
        dates = []
        for name in names if len(names) <= MOST_TRIED_COLUMNS else ():
            if name in form.undeclared and self._misreads_numbers(form, row, name):
                dates.append(name)
            elif self._knows_only_none(form, row, name):
                columns[name] = replace(columns[name], gaps_are_none=True)
        self._dates = dates
        self._form = replace(form, columns=columns)
        self._is_settled = True

    def _misreads_numbers(self, form: FrameRows, row: Any, name: str) -> bool:
        def outcome(cell: Any) -> str | None:
            return self._outcome(form, row | {name: cell})

        if (meant := outcome(TIME)) is None:
            return False
        found = outcome(_EPOCH_SECONDS)
        # A step that fails to parse both may turn both into the same gap.
        is_a_time = found not in (None, meant, outcome(WORD))
        return is_a_time and found == outcome(_AS_NANOSECONDS)

    def _knows_only_none(self, form: FrameRows, row: Any, name: str) -> bool:
        def outcome(cell: Any, *, gaps_are_none: bool = False) -> str | None:
            column = RequestColumn("other", gaps_are_none=gaps_are_none)
            attempt = replace(form, columns=form.columns | {name: column})
            return self._outcome(attempt, row | {name: cell})

        unknown = outcome(WORD)
        as_none = outcome(None, gaps_are_none=True)
        return as_none not in (None, unknown) and outcome(None) == unknown

    def _outcome(self, form: FrameRows, row: dict[str, Any]) -> str | None:
        """Return a hash of what the steps make of a row, or None if they fail."""
        try:
            return digest(through_steps(self._model, form, [row])[1])
        except Exception:
            return None
