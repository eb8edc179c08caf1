import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from skreject import RiskThresholdWrapper
from skreject.guarantee._theorem import find_p_values, pass_in_sequence
from tests.helpers import Echo, column, frozen_echo, overlapping

GRID = (np.arange(20_000) + 0.5) / 20_000
quiet = pytest.mark.filterwarnings("ignore:No threshold could be certified")


def simulate(error_rate, n_rows, runs, levels=None):
    """Return the true coverage and risk of each run. Confidence falls in u."""

    def rows(u):
        return (
            1 - (u if levels is None else np.floor(u * levels) / levels)[:, None] / 2.01
        )

    results = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        u = rng.random(n_rows)
        y = (rng.random(n_rows) >= error_rate(u)).astype(int)
        model = RiskThresholdWrapper(frozen_echo(), random_state=seed).fit(rows(u), y)
        accepted = rows(GRID)[:, 0] >= model.threshold_
        results.append(
            (
                accepted.mean(),
                error_rate(GRID)[accepted].mean() if accepted.any() else 0,
            )
        )
    return np.array(results).T


@quiet
@pytest.mark.parametrize(
    ("error_rate", "n_rows", "levels"),
    [
        (lambda u: 0.45 * u**2, 1000, 4),
        (lambda u: 0.051 + 0 * u, 100, None),
        (lambda u: 0.051 + 0 * u, 1000, None),
        (lambda u: 0.05 + 0.05 * np.sin(12 * u), 1000, None),
    ],
    ids=["tied", "just above, few rows", "just above", "not monotone"],
)
def test_the_bound_breaks_no_more_often_than_promised(error_rate, n_rows, levels):
    _, risk = simulate(error_rate, n_rows, 300, levels)
    assert (risk > 0.05).mean() <= 0.1


def test_the_hardest_case_uses_most_of_the_level_and_no_more():
    # Every start passes and hands on its level, until the risk jumps to just above the
    # bound. So a level that is spent twice, or doubled, shows here.
    def error_rate(u):
        return np.select([u < 0.9, u < 0.9476], [0, 1], 0.0502)

    _, risk = simulate(error_rate, 2000, 1000)
    assert 0.06 <= (risk > 0.05).mean() <= 0.1


@quiet
@pytest.mark.parametrize(
    "error_rate", [lambda u: 0.45 * u**2, lambda u: 0.02 + 0.4 * u**3]
)
def test_it_certifies_most_of_what_is_possible(error_rate):
    coverage, risk = simulate(error_rate, 2000, 300)
    assert coverage.mean() >= 0.49
    assert (risk > 0.05).mean() <= 0.1


@pytest.mark.parametrize("n_rows", [50, 60, 80, 110])
def test_enough_rows_without_an_error_certify_all_that_were_tested(n_rows):
    for seed in range(30):
        X = 1 - np.random.default_rng(seed).random((n_rows, 1)) / 2.01
        model = RiskThresholdWrapper(frozen_echo(), random_state=seed)
        assert model.fit(X, np.ones(n_rows)).coverage_ == 1


def test_a_threshold_that_accepts_nothing_does_not_block_the_rest():
    candidates = np.array([9.0, 8.0, 0.5, -np.inf])
    p_values = find_p_values(np.ones(2000), np.zeros(2000, bool), candidates, 0.05)
    passed = pass_in_sequence(p_values, np.full(4, 0.025))
    assert passed.tolist() == [False, False, True, True]


def test_too_few_rows_reject_everything_and_say_how_many_are_needed():
    model = RiskThresholdWrapper(frozen_echo(), confidence_level=0.95)
    with pytest.warns(UserWarning, match="at least 59 accepted"):
        model.fit(np.full((20, 1), 0.9), np.ones(20))
    assert (model.certified_, model.coverage_, model.threshold_) == (False, 0, np.inf)
    assert model.predict(column(1.0)) == -1
    with pytest.warns(UserWarning, match="There were 58"):
        model.certify(np.full((58, 1), 0.9), np.ones(58))
    assert model.certify(np.full((59, 1), 0.9), np.ones(59)).certified_


def test_the_classifier_is_fitted_once_and_never_sees_a_certifying_row():
    fitted, scored = [], []

    class Spy(Echo):
        def fit(self, X, y):
            fitted.append(set(X[:, 1]))
            return super().fit(X, y)

        def predict_proba(self, X):
            scored.append(X[:, 1])
            return super().predict_proba(X)

    groups = np.arange(3000) // 3
    y = np.arange(3000) % 2
    RiskThresholdWrapper(Spy()).fit(np.column_stack([y, groups]), y, groups=groups)
    (train,), (placing, certifying) = fitted, scored
    assert len(set(certifying)) == len(certifying) == 300
    assert (
        len(train | set(placing) | set(certifying)) == len(train) + len(placing) + 300
    )


def test_weights_are_refused():
    X, y = overlapping()
    with pytest.raises(ValueError, match="cannot take sample_weight"):
        RiskThresholdWrapper(LogisticRegression()).fit(X, y, sample_weight=y + 1)


def test_folds_are_refused():
    with pytest.raises(ValueError, match="needs one hold-out"):
        RiskThresholdWrapper(LogisticRegression(), cv=5).fit(*overlapping())


@pytest.mark.parametrize("n_strays", [5, 500])
def test_labels_that_the_model_never_had_are_named(n_strays):
    rows, labels = np.full((1000, 1), 0.9), np.array(["spam"] * 1000)
    model = RiskThresholdWrapper(frozen_echo(["ham", "spam"])).fit(rows, labels)
    labels[:n_strays] = "Spam"
    for fit in model.certify, model.fit:
        with pytest.warns(
            UserWarning, match="labels 'Spam', which the model has never"
        ):
            assert fit(rows, labels).certified_ == (n_strays == 5)


@pytest.mark.parametrize("has_groups", [False, True])
def test_round_a_frozen_model_a_row_tunes_or_certifies_but_never_both(has_groups):
    scored = []

    class Spy(Echo):
        def predict_proba(self, X):
            scored.append(X[:, 1])
            return super().predict_proba(X)

    units = np.arange(3000) // (3 if has_groups else 1)
    X = np.column_stack([np.full(3000, 0.9), units])
    model = RiskThresholdWrapper(FrozenEstimator(Spy().fit(None, [0, 1])))
    model.fit(X, np.ones(3000), groups=units if has_groups else None)
    tuning, certifying = scored
    assert sorted([*tuning, *certifying]) == list(range(units.max() + 1))
    assert model.certificate_.rows == [len(certifying)] == [19 * len(tuning)]
