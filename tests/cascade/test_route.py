from dataclasses import dataclass

import numpy as np

from skreject._base.gate import Gate, Rating
from skreject.cascade.route import Route, Visit

# A row a stage. Each stage's label is its own number.
SCORES = np.array([[5.0, 0, 0, 1], [9, 7, 0, 0], [9, 9, 2, 3]])
GATES = Gate(1.0, tie_proba=0.5), Gate(6.0), Gate(3.0, tie_proba=0.25)


@dataclass
class Stage:
    number: int
    gate: Gate
    asked: list
    lacking: tuple

    def visit(self, rows, earlier):
        self.asked.append(rows.tolist())
        if self.number:
            assert earlier.confidence.tolist() == SCORES[self.number - 1, rows].tolist()
        rating = Rating(np.full(len(rows), self.number), SCORES[self.number, rows])
        verdict = self.gate.apply(rating)
        return Visit(verdict, verdict.accepted, self.lacks(rows), rows == self.number)

    def lacks(self, rows):
        return np.array([(self.number, row) in self.lacking for row in rows])


def route(gates, asked, lacking=()):
    return Route([Stage(k, gate, asked, lacking) for k, gate in enumerate(gates)], 4)


def test_a_row_stops_at_the_first_stage_that_stops_it():
    asked = []
    verdict = route(GATES, asked, lacking=[(1, 0), (1, 3)]).decide()
    assert asked == [[0, 1, 2, 3], [1, 2, 3], [2, 3]]
    assert verdict.code.tolist() == verdict.depth.tolist() == [0, 1, 2, 2]
    assert verdict.confidence.tolist() == [5, 7, 2, 3]
    assert verdict.chance.tolist() == [1, 1, 0, 0.25]
    assert verdict.waiting.tolist() == [False, False, False, True]
    assert verdict.failed.tolist() == [True, True, True, False]


def test_the_depths_are_known_without_the_last_stage():
    asked = []
    way = route(GATES, asked)
    way.go_up_to_last()
    assert way.depth.tolist() == [0, 1, 2, 2]
    assert len(asked) == 2


def test_a_row_waits_at_the_first_stage_that_lacks_its_input():
    asked = []
    lacking = [(1, 0), (1, 2), (2, 1), (2, 2), (2, 3)]
    assert route(GATES, asked, lacking).next_needed().tolist() == [-1, -1, 1, 2]
    assert asked == [[0, 1, 2, 3], [1, 3]]


def test_a_stage_that_no_row_reaches_is_not_asked():
    asked = []
    assert not route([Gate(0.0)] * 3, asked).decide().depth.any()
    assert len(asked) == 1
