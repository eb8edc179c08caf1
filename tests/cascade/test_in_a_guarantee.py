"""A guarantee covers a cascade only with the outputs and the scale that it tested."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from skreject import (
    CascadeClassifier,
    PrecomputedClassifier,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
    plan_labels,
)
from tests.cascade.helpers import cascade, fill_as_asked, logits
from tests.helpers import assert_same_decision

SKIPPING = cascade(on_missing="skip").fit(*logits(1000))
X, y = logits(3000, seed=1)
X_NEW, y_NEW = logits(3000, seed=2)
UNFETCHED = X.assign(api=np.nan)
FROZEN = FrozenEstimator(SKIPPING)
INNER = {
    "directly": FROZEN,
    "through Chow's rule": FrozenEstimator(RejectOptionClassifier(FROZEN).fit(X)),
    "through calibration": FrozenEstimator(CalibratedClassifierCV(FROZEN).fit(X, y)),
}


def guarantee(inner=FROZEN):
    return RiskThresholdWrapper(inner, max_risk=0.03, random_state=0)


@pytest.mark.parametrize("how", INNER)
def test_rows_whose_outputs_were_never_fetched_do_not_certify(how):
    model = guarantee(INNER[how])
    with pytest.raises(ValueError, match="lack a stored output"):
        model.fit(UNFETCHED, y)
    assert model.fit(fill_as_asked(SKIPPING, X), y).certified_

    rows = fill_as_asked(SKIPPING, X_NEW)
    lacking = rows.api.first_valid_index()
    rows.loc[lacking, "api"] = np.nan
    with pytest.raises(ValueError, match=f"The rows {lacking} lack"):
        model.certify(rows, y_NEW)


@pytest.mark.parametrize("how", INNER)
def test_nor_are_they_answered(how):
    model = RiskThresholdWrapper(INNER[how], max_risk=0.2, random_state=0).fit(X, y)
    is_waiting = SKIPPING.required_stage(UNFETCHED) == "api"
    assert decide(model, X).accepted[is_waiting].mean() > 0.9
    assert_array_equal(decide(model, UNFETCHED).reason == "veto", is_waiting)
    assert all(
        "not filled in" in row.detail for row in decide(model, UNFETCHED)[is_waiting]
    )


def test_a_failed_call_is_answered_only_if_some_were_tested():
    def failing(rows, every):
        return rows.assign(
            api=rows.api.astype(object).mask(rows.index % every == 0, "?")
        )

    model = RiskThresholdWrapper(FROZEN, max_risk=0.2, random_state=0).fit(X, y)
    is_needed = SKIPPING.required_stage(UNFETCHED) == "api"
    assert_array_equal(decide(model, failing(X, 1)).reason == "veto", is_needed)
    assert "failed" in decide(model, failing(X, 1)).detail[is_needed][0]
    model.certify(failing(X_NEW, 20), y_NEW)
    assert decide(model, failing(X, 20)).accepted.mean() > 0.99


@pytest.mark.parametrize("fetches_all", [False, True])
def test_the_rows_of_a_plan_may_gain_the_outputs_that_they_need(fetches_all):
    model = guarantee()
    pool = UNFETCHED.round(1)  # So that some rows differ only in what they gain.
    plan = plan_labels(model, pool, 1000, random_state=0)
    with pytest.raises(ValueError, match="also in a plan's rows"):
        model.fit(pool.iloc[plan.rows], y[plan.rows], plan=plan)

    order = np.sort(plan.rows)
    rows = pool.assign(api=X.api).iloc[order]
    if not fetches_all:
        rows = fill_as_asked(SKIPPING, rows)
    assert rows.api.notna().mean() > 0.3
    with pytest.raises(ValueError, match="not among the plan's rows"):
        model.fit(rows.assign(cheap=rows.cheap + 0.01), y[order], plan=plan)
    decision = decide(model.fit(rows, y[order], plan=plan), X_NEW)
    assert model.coverage_ == pytest.approx(decision.accepted.mean(), abs=0.05)
    assert model.coverage_ > 0.6
    assert (decision.label != y_NEW)[decision.accepted].mean() < 0.03
    with pytest.warns(UserWarning, match="far larger"):
        model.predict(X_NEW.assign(api=100 * X_NEW.api))


def test_so_may_those_of_each_round():
    model = guarantee()
    pool = UNFETCHED.round(1)
    fetched = pool.assign(api=X.api)
    plan = plan_labels(model, pool, 400, max_labels=1000, random_state=0)
    model.fit(fetched.iloc[plan.rows], y[plan.rows], plan=plan)
    plan = plan.extend(model, 600)
    order = np.sort(plan.rows)
    decision = decide(model.fit(fetched.iloc[order], y[order], plan=plan), X_NEW)
    assert decision.accepted.mean() > 0.6
    assert (decision.label != y_NEW)[decision.accepted].mean() < 0.03
    with pytest.raises(ValueError, match="another label or stored output"):
        model.fit(pool.assign(api=X.api + 0.01).iloc[order], y[order], plan=plan)


@pytest.mark.parametrize("on_missing", ["raise", "skip"])
@pytest.mark.parametrize("stage", ["cheap", "api"])
def test_a_stage_on_another_scale_is_rejected(stage, on_missing):
    fitted = cascade(on_missing=on_missing).fit(*logits(1000))
    model = guarantee(FrozenEstimator(fitted)).fit(fill_as_asked(fitted, X), y)
    assert (decide(model, X_NEW).reason == "veto").mean() < 0.002

    scaled = X_NEW.assign(**{stage: 100 * X_NEW[stage]})
    with pytest.warns(UserWarning, match="far larger than any that were certified"):
        is_vetoed = decide(model, scaled).reason == "veto"
    is_read = (fitted.trace(scaled).stage == 1) | (stage == "cheap")
    assert is_vetoed[is_read & (scaled[stage].abs() > 25)].all()
    assert not is_vetoed[~is_read].any()


def test_failed_and_unneeded_answers_have_no_scale():
    def with_answers(rows):
        answer = (rows.api > 0).astype(int).astype(object)
        answer[rows.index % 10 == 0] = "failed"
        return rows.assign(api=answer, sure=1 / (1 + np.exp(-rows.api.abs())))

    stages = cascade().stages[:1]
    stages.append(
        ("llm", PrecomputedClassifier("label", classes=[0, 1], columns=[1, 2]))
    )
    inner = CascadeClassifier(stages, prices={"llm": 1}, budget=0.4, on_missing="skip")
    model = guarantee(inner).set_params(max_risk=0.1).fit(with_answers(X), y)
    rows = with_answers(X_NEW)
    is_unneeded = model.trace(rows).spend == 0
    decision = decide(model, rows)
    assert decision.accepted.mean() > 0.9
    blanked = rows.assign(
        api=rows.api.mask(is_unneeded), sure=rows.sure.mask(is_unneeded)
    )
    assert_same_decision(decide(model, blanked), decision)


@pytest.mark.filterwarnings("ignore:.*outputs far larger")
def test_the_detail_names_the_stages_or_the_outputs():
    model = RiskThresholdWrapper(FROZEN, max_risk=0.2, random_state=0).fit(X, y)
    rows = X[:2].assign(cheap=[np.nan, 0], api=[np.nan, 900])
    assert decide(SKIPPING, rows).detail.tolist() == [
        "cheap, api: no usable output",
        "",
    ]
    assert decide(model, rows).detail.tolist() == [
        "cheap, api: no usable output",
        "api: on a larger scale than was certified",
    ]
