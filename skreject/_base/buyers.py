"""What an estimator owes to one inside it that pays an oracle for its inputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sklearn.base import clone

from skreject._base.parts import parts_of, reach
from skreject._utils.params import draw_seed, is_integer, refuse


class Buyer:
    """An estimator that may order some of its columns from an oracle."""

    oracle: Any

    def _waits_for_answers(self) -> bool:
        """Tell whether a call that lacks results fails, and is to be repeated later."""
        raise NotImplementedError

    def _spending_limit(self) -> float:
        """Return the most that its predictions can ever spend, once it is fitted."""
        raise NotImplementedError

    def _oracle_with_store(self, path: Path) -> Any:
        """Return the oracle behind a new store, or as it is if it needs none."""
        raise NotImplementedError

    def _columns_for_sale(self) -> list[str]:
        """Return the columns that a request may add to those of `fit`."""
        raise NotImplementedError


def buyers_in(model: Any) -> list[Buyer]:
    """Return the buyers anywhere in a model, the model itself included."""
    return [part for part in parts_of(model) if isinstance(part, Buyer)]


def seed_for(model: Any, random_state: Any) -> int:
    """Draw the seed of a fit. With an oracle None is 0, so a repeat orders no more."""
    buyers = [buyer for buyer in buyers_in(model) if buyer.oracle is not None]
    if random_state is None:
        return draw_seed(0 if buyers else None)
    if not is_integer(random_state) and any(b._waits_for_answers() for b in buyers):
        expected = "None or an integer for a lab that answers later"
        hint = "Or else each repeat of fit would order other rows."
        raise refuse("random_state", expected, random_state, hint)
    return draw_seed(random_state)


def columns_for_sale(model: Any) -> set[str]:
    """Return the columns that a fitted model takes in a request, beyond its own."""
    return {
        column
        for _, part in reach(model)
        if isinstance(part, Buyer)
        for column in part._columns_for_sale()
    }


@contextmanager
def buying_once(wrapper: Any) -> Iterator[None]:
    """Have all copies of a buyer share their purchases while a wrapper is fitted.

    For that time, a plain oracle is put behind a store in a temporary folder.
    """
    given = wrapper.estimator
    copy = clone(given) if buyers_in(given) else given
    # A frozen buyer is not copied. It is the user's own object, and is left alone.
    frozen = buyers_in(given)
    buyers = [b for b in buyers_in(copy) if b.oracle is not None and b not in frozen]
    if not buyers:
        yield
        return
    with TemporaryDirectory() as folder:
        plain = {}
        for number, buyer in enumerate(buyers):
            path = Path(folder, f"{number}.db").absolute()
            plain[str(path)] = buyer.oracle
            buyer.oracle = buyer._oracle_with_store(path)
        wrapper.estimator = copy
        try:
            yield
        finally:
            wrapper.estimator = given
        for buyer in buyers_in(wrapper):
            file = getattr(buyer.oracle, "path", None)
            buyer.oracle = plain.get(str(file), buyer.oracle)
