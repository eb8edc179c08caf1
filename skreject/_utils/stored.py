"""The format number that every pickle of ours carries."""

from typing import Any

#: Raise it in each release that changes what an object stores.
FORMAT = 4
_KEY = "_skreject_format"


class Stored:
    """An object that users may pickle. It comes before `BaseEstimator` as a base."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {_KEY: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        number = state.pop(_KEY, None)
        if number != FORMAT:
            from skreject._migrations.pickles import upgrade

            upgrade(type(self), state, number)
        vars(self).update(state)
