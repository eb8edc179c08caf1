import numpy as np
import pytest

from skreject._base.gate import Gate, Rating
from skreject.cascade.walk import count_passed, decide_in_turn

# A row a stage. Each stage's label is its own number.
SCORES = np.array([[5.0, 0, 0, 1], [9, 7, 0, 0], [9, 9, 2, 3]])


def stages(gates, asked):
    def stage(number, gate):
        def decide(rows):
            asked.append(rows.tolist())
            rating = Rating(np.full(len(rows), number), SCORES[number, rows])
            return gate.apply(rating), gate.apply(rating).accepted

        return decide

    return [stage(number, gate) for number, gate in enumerate(gates)]


def test_a_row_stops_at_the_first_stage_that_stops_it():
    asked = []
    gates = Gate(1.0, tie_proba=0.5), Gate(6.0), Gate(3.0, tie_proba=0.25)
    verdict, depth = decide_in_turn(stages(gates, asked), 4)
    assert asked == [[0, 1, 2, 3], [1, 2, 3], [2, 3]]
    assert verdict.code.tolist() == depth.tolist() == [0, 1, 2, 2]
    assert verdict.confidence.tolist() == [5, 7, 2, 3]
    assert verdict.chance.tolist() == [1, 1, 0, 0.25]
    assert count_passed(stages(gates, []), 4).tolist() == [0, 1, 3, 3]


@pytest.mark.parametrize("n_stages", [0, 3])
def test_a_stage_that_no_row_reaches_is_not_asked(n_stages):
    asked = []
    assert not count_passed(stages([Gate(0.0)] * n_stages, asked), 4).any()
    assert len(asked) == min(n_stages, 1)
