"""A rejector knows what stands outside it, and refuses what would mislead it."""

import gc
import textwrap
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.feature_selection import (
    RFE,
    RFECV,
    SelectFromModel,
    SelectKBest,
    VarianceThreshold,
    f_classif,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    QuantileTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.utils import all_estimators

from skreject import (
    AdaptiveThresholdWrapper,
    CascadeClassifier,
    CoverageThresholdWrapper,
    ExploratoryLearner,
    KernelRejectionSVM,
    KernelRejectionSVMCV,
    LearnedConfidence,
    RejectOptionClassifier,
    RiskThresholdWrapper,
    decide,
)
from tests.helpers import assert_same_decision, name, overlapping

X, y = overlapping(600)
RARE = np.flatnonzero((y == 0) | (np.arange(600) % 3 == 0))
TAGS = np.column_stack([y, X[:, 0] > 0])


@pytest.fixture(autouse=True)
def _workers_are_threads():
    """A thread hides the callers as a process does, and is quicker to start."""
    with parallel_config(backend="threading"):
        yield


def guarantee(**params):
    settings = {"max_risk": 0.2, "random_state": 0} | params
    return RiskThresholdWrapper(GaussianNB(), **settings)


def refusal(model, X=X, y=y, match="cannot come after"):
    with pytest.raises(ValueError, match=match) as caught:
        model.fit(X, y)
    return str(caught.value)


def printed_model(message, **variables):
    """Run the code at the end of a message, with nothing else imported."""
    exec(textwrap.dedent(message.split(":\n\n")[-1]), variables)
    return variables["model"]


class Unknown(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


class Stateless(Unknown):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class OwnScaler(StandardScaler):
    pass


class Bare(TransformerMixin):
    fit, transform = Unknown.fit, Unknown.transform


# Steps before a guarantee.

LEAKING = [
    SelectKBest(f_classif, k=2),
    SelectFromModel(LogisticRegression()),
    RFE(LogisticRegression()),
    TargetEncoder(),
    LinearDiscriminantAnalysis(),
    KernelPCA(3, kernel="rbf"),
    Unknown(),
    OwnScaler(),
    make_pipeline(MinMaxScaler(), SelectKBest(k=3)),
    make_union(PCA(1), SelectKBest(k=1)),
    make_column_transformer((MinMaxScaler(), [0]), remainder=SelectKBest(k=2)),
]


@pytest.mark.filterwarnings("ignore:No threshold")
@pytest.mark.parametrize("step", LEAKING, ids=name)
def test_a_step_that_may_read_y_is_refused_and_the_printed_call_runs(step):
    message = refusal(make_pipeline(StandardScaler(), clone(step), guarantee()))
    inside = make_pipeline(StandardScaler(), step, GaussianNB())
    expected = guarantee().set_params(estimator=inside)
    printed = printed_model(message)
    assert repr(printed) == repr(expected)
    assert hasattr(printed.fit(X, y), "certificate_")


def test_so_is_a_step_without_any_tags():
    refusal(make_pipeline(Bare(), guarantee()), match="Bare, which may have learned")


@pytest.mark.parametrize(
    "step",
    [
        "passthrough",
        StandardScaler(),
        QuantileTransformer(n_quantiles=50),
        SimpleImputer(),
        KNNImputer(),
        VarianceThreshold(),
        PCA(3),
        FunctionTransformer(np.tanh),
        Stateless(),
        FrozenEstimator(SelectKBest(k=2).fit(*overlapping(seed=1))),
        make_union(PCA(1), "drop", make_pipeline(SimpleImputer(), MinMaxScaler())),
    ],
    ids=name,
)
def test_a_step_that_reads_no_label_is_not(step):
    assert make_pipeline(step, guarantee()).fit(X, y)[-1].certified_


def test_nor_are_encoders_on_a_frame():
    frame = pd.DataFrame(X).add_prefix("x").assign(ward=np.tile(["a", "b", "c"], 200))
    prepare = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["ward"]),
        (OrdinalEncoder(), ["ward"]),
        (StandardScaler(), make_column_selector(dtype_include="number")),
    )
    assert make_pipeline(prepare, guarantee()).fit(frame, y)[-1].certified_


def test_every_step_of_scikit_learn_that_is_let_through_ignores_y():
    rows, labels = np.abs(X[:80]).round(1), y[:80]
    n_let_through = 0
    for _, kind in all_estimators("transformer"):
        with warnings.catch_warnings(action="ignore"):
            try:
                step = kind()
                seed = {"random_state": 0, "max_iter": 2, "n_components": 2}
                known = step.get_params()
                step.set_params(**{k: v for k, v in seed.items() if k in known})
                model = guarantee().set_params(estimator=LogisticRegression())
                make_pipeline(step, model).fit(rows, labels)
            except (ValueError, TypeError, AttributeError):  # Or it takes no such rows.
                continue
            found = [clone(step).fit_transform(rows, each) for each in (labels, None)]
        assert abs(found[0] - found[1]).max() < 1e-6, kind
        n_let_through += 1
    assert n_let_through > 30


def test_components_and_a_vocabulary_need_five_rows_a_column():
    rng = np.random.default_rng(0)
    wide = np.hstack([X, rng.normal(size=(600, 117))])
    model = make_pipeline(PCA(3), guarantee())
    refusal(model, wide, match="121 columns for only 600 rows")
    assert model.fit(wide[:, :120], y)[-1].certified_

    texts = [f"{'good' if label else 'bad'} word{k}" for k, label in enumerate(y)]
    model = guarantee().set_params(estimator=LogisticRegression())
    refusal(make_pipeline(TfidfVectorizer(), model), texts, match="602 columns")
    for step in TfidfVectorizer(min_df=2), HashingVectorizer(n_features=64):
        assert make_pipeline(step, model).fit(texts, y)[-1].certified_


@pytest.mark.parametrize(
    "model",
    [
        RejectOptionClassifier(GaussianNB(), calibration="auto"),
        CoverageThresholdWrapper(GaussianNB()),
        AdaptiveThresholdWrapper(GaussianNB()),
    ],
    ids=name,
)
def test_other_rejectors_may_follow_a_selector(model):
    said = make_pipeline(SelectKBest(k=2), model).fit(X, y).predict(X)
    assert (said == y).mean() > 0.5


# However it is nested.


def search(model, n_jobs=None):
    return GridSearchCV(model, {}, cv=2, n_jobs=n_jobs, error_score="raise")


NESTINGS = {
    "inner Pipeline": lambda step, n_jobs: make_pipeline(
        step, make_pipeline(MinMaxScaler(), guarantee())
    ),
    "outer Pipeline": lambda step, n_jobs: make_pipeline(
        MinMaxScaler(), make_pipeline(step, guarantee())
    ),
    "search outside": lambda step, n_jobs: search(
        make_pipeline(step, guarantee()), n_jobs
    ),
    "search between": lambda step, n_jobs: make_pipeline(
        step, search(make_pipeline(MinMaxScaler(), guarantee()), n_jobs)
    ),
}


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("nesting", NESTINGS)
def test_it_sees_through_any_nesting(nesting, n_jobs, routing):
    message = refusal(NESTINGS[nesting](SelectKBest(k=3), n_jobs))
    printed = printed_model(message).fit(X, y)
    assert printed.certified_
    assert SelectKBest in [type(step) for step in printed.estimator]
    assert decide(NESTINGS[nesting](PCA(), n_jobs).fit(X, y), X).accepted.any()


def test_the_refusal_comes_back_from_other_processes():
    model = make_pipeline(SelectKBest(k=3), guarantee())
    with parallel_config(backend="loky"):
        with pytest.raises(ValueError, match="cannot come after SelectKBest"):
            cross_validate(model, X, y, cv=2, n_jobs=2)
        refusal(OneVsRestClassifier(guarantee(), n_jobs=2), y=TAGS, match="would drop")


def test_a_guarantee_that_an_earlier_step_fits_on_its_own_rows_is_left_alone():
    def fit_another(X):
        assert guarantee().fit(*overlapping(600, seed=1)).certified_
        return X

    steps = SelectKBest(k=2), FunctionTransformer(fit_another), GaussianNB()
    assert make_pipeline(*steps).fit(X, y).score(X, y) > 0.8


def test_what_cannot_be_written_is_taken_from_the_users_pipeline():
    frame = pd.DataFrame(X).add_prefix("x")
    prepare = make_column_transformer(
        (FunctionTransformer(lambda X: -X), make_column_selector("x[01]")),
        (SimpleImputer(fill_value=np.inf), ("x2", "x3")),
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    frozen = FrozenEstimator(StandardScaler().set_output(transform="pandas").fit(frame))
    choose = make_column_transformer((SelectKBest(k=np.int64(2)), ["x0", "x1", "x3"]))
    pipeline = make_pipeline(prepare, make_pipeline(frozen, choose, guarantee()))
    message = refusal(pipeline, frame, match="`pipeline` is the one that you had")
    inside = clone(make_pipeline(prepare, frozen, choose, GaussianNB()))
    assert_same_decision(
        decide(printed_model(message, pipeline=pipeline).fit(frame, y), frame),
        decide(guarantee().set_params(estimator=inside).fit(frame, y), frame),
    )


def test_columns_and_splitters_are_written_out():
    frame = pd.DataFrame(X).add_prefix("x")
    prepare = make_column_transformer(
        (MinMaxScaler(), make_column_selector("x0", dtype_include=np.number)),
        (RFECV(LogisticRegression(), cv=KFold(2)), frame.columns[1:]),
    )
    message = refusal(make_pipeline(prepare, guarantee()), frame)
    assert "KFold(n_splits=2)), ['x1', 'x2', 'x3']" in message
    assert printed_model(message).fit(frame, y).certified_


def test_the_steps_that_by_relies_on_stay_outside():
    def add_subgroup(X):
        return np.column_stack([X, X[:, 2] > 0])

    steps = FunctionTransformer(add_subgroup), Unknown(), guarantee(by=4)
    pipeline = make_pipeline(*steps)
    printed = printed_model(refusal(pipeline), pipeline=pipeline)
    assert printed.fit(X, y)[-1].subgroups_ == [0, 1]


def test_a_refusal_leaves_the_old_model_and_no_fit_keeps_the_rows():
    model = guarantee().fit(X, y)
    before = decide(model, X)
    refusal(make_pipeline(SelectKBest(k=2), model))
    assert_same_decision(decide(model, X), before)

    rows = X.copy()
    is_alive = weakref.ref(rows)
    gc.disable()
    try:
        pipeline = make_pipeline(StandardScaler(), model).fit(rows, y)
        del rows
        assert pipeline[-1].certified_
        assert is_alive() is None
    finally:
        gc.enable()


def test_the_groups_of_a_search_reach_the_guarantee(routing):
    patient = np.arange(600) // 2
    found = GridSearchCV(guarantee(max_risk=0.3), {}, cv=GroupKFold(2))
    model = found.fit(X, y, groups=patient).best_estimator_
    expected = guarantee(max_risk=0.3).fit(X, y, groups=patient)
    assert model.certificate_.digest == expected.certificate_.digest


# What would drop its rejections.

DROPPING = {
    "one-vs-rest": lambda model, n_jobs: OneVsRestClassifier(model, n_jobs=n_jobs),
    "voting": lambda model, n_jobs: VotingClassifier(
        [("a", model), ("b", GaussianNB())], voting="soft", n_jobs=n_jobs
    ),
    "bagging": lambda model, n_jobs: BaggingClassifier(model, 2, n_jobs=n_jobs),
    "stacking": lambda model, n_jobs: StackingClassifier([("a", model)], n_jobs=n_jobs),
    "calibration": lambda model, n_jobs: CalibratedClassifierCV(model, n_jobs=n_jobs),
    "threshold": lambda model, n_jobs: FixedThresholdClassifier(model),
    "Chow's rule": lambda model, n_jobs: RejectOptionClassifier(model),
    "coverage": lambda model, n_jobs: CoverageThresholdWrapper(model),
}


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("outer", DROPPING)
def test_a_promise_is_refused_where_its_rejections_would_be_dropped(outer, n_jobs):
    budget = make_pipeline(StandardScaler(), AdaptiveThresholdWrapper(GaussianNB()))
    for model in guarantee(), budget:
        refusal(DROPPING[outer](model, n_jobs), match="would drop its rejections")


def test_also_in_a_chain_and_if_it_is_frozen_in_a_wrapper():
    refusal(ClassifierChain(guarantee()), y=TAGS, match="inside ClassifierChain")
    frozen = FrozenEstimator(guarantee().fit(X, y))
    refusal(CoverageThresholdWrapper(frozen), match="would drop its rejections")


def test_the_call_for_tags_rejects_and_sees_the_steps_before_it():
    model = guarantee(max_risk=0.08, cv=0.6)
    message = refusal(OneVsRestClassifier(model), y=TAGS, match="several tags")
    said = printed_model(message).fit(X, TAGS).predict(X)
    assert_array_equal(said[:, 0], model.fit(X, y).predict(X))
    assert 0 < (said[:, 0] == -1).mean() < 1

    tagger = OneVsRestClassifier(make_pipeline(MinMaxScaler(), model))
    assert "MinMaxScaler()" in refusal(tagger, y=TAGS, match="several tags")

    tagger = MultiOutputClassifier(guarantee())
    message = refusal(make_pipeline(Unknown(), tagger), y=TAGS)
    assert printed_model(message).fit(X, TAGS).predict(X).shape == TAGS.shape
    refusal(tagger.set_params(n_jobs=2), y=TAGS, match="Leave n_jobs out")


# Samplers.


@pytest.fixture
def imblearn():
    """It holds scikit-learn back, so the extra `test` leaves it out."""
    return pytest.importorskip("imblearn")


THRESHOLDING = [
    guarantee(),
    guarantee(veto=lambda X: X[:, 2] > 2),
    RejectOptionClassifier(GaussianNB(), calibration="auto"),
    RejectOptionClassifier(GaussianNB(), confidence=LearnedConfidence(GaussianNB())),
    CoverageThresholdWrapper(GaussianNB()),
    CoverageThresholdWrapper(FrozenEstimator(GaussianNB().fit(X, y))),
    AdaptiveThresholdWrapper(GaussianNB()),
    CascadeClassifier([("bayes", GaussianNB())]),
    KernelRejectionSVMCV(Cs=[3], gammas=["scale"]),
    ExploratoryLearner(
        candidates=[3], budget_ratio=1, selection="train", accept_accuracy=0.8
    ),
]


@pytest.mark.parametrize("model", THRESHOLDING, ids=name)
def test_no_threshold_is_set_after_a_sampler(model, imblearn):
    sampler = imblearn.over_sampling.SMOTE(random_state=0)
    pipeline = imblearn.pipeline.make_pipeline(StandardScaler(), sampler, clone(model))
    message = refusal(pipeline, X[RARE], y[RARE], match="cannot come after SMOTE")
    printed = printed_model(message, pipeline=pipeline)
    assert decide(printed.fit(X[RARE], y[RARE]), X).accepted.any()
    assert ("SMOTE(random_state=0)" in message) == ("Move the steps" in message)


def test_a_sampler_is_seen_from_a_search_and_its_workers(imblearn):
    sampler = imblearn.under_sampling.RandomUnderSampler()
    pipeline = imblearn.pipeline.make_pipeline
    refusal(search(pipeline(sampler, guarantee()), n_jobs=2))
    refusal(pipeline(sampler, search(guarantee(), n_jobs=2)))
    bagging = imblearn.ensemble.BalancedBaggingClassifier(guarantee(), n_jobs=2)
    refusal(bagging, match="would drop its rejections")


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_sampler_may_train_what_sets_no_threshold_that_counts(n_jobs, imblearn):
    def after_smote(model):
        return imblearn.pipeline.make_pipeline(imblearn.over_sampling.SMOTE(), model)

    calibrated = after_smote(RejectOptionClassifier(GaussianNB(), calibration="auto"))
    for model in (
        after_smote(RejectOptionClassifier(GaussianNB(), calibration=None)),
        after_smote(KernelRejectionSVM()),
        guarantee().set_params(estimator=calibrated),
        RejectOptionClassifier(calibrated, calibration="sigmoid", n_jobs=n_jobs),
    ):
        assert decide(model.fit(X[RARE], y[RARE]), X).accepted.any()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["SMOTE", "ADASYN", "RandomOverSampler"])
def test_rows_that_were_oversampled_beforehand_are_refused(kind, n_classes, imblearn):
    rows, labels = overlapping(3000, n_classes)
    is_kept = (labels == 0) | (np.arange(3000) % 4 == 0)
    sampler = getattr(imblearn.over_sampling, kind)(random_state=0)
    resampled = sampler.fit_resample(rows[is_kept], labels[is_kept])
    for model in THRESHOLDING[:5]:
        refusal(clone(model), *resampled, match="level the classes")
    with pytest.raises(ValueError, match="level the classes"):
        guarantee().fit(rows, labels).certify(*resampled)


def test_a_block_is_refused_only_if_it_levels_a_mixed_class():
    rng = np.random.default_rng(0)

    def is_refused(labels):
        rows = rng.normal(size=(len(labels), 1)) + 4 * labels[:, None]
        try:
            CoverageThresholdWrapper(GaussianNB()).fit(rows, labels)
        except ValueError:
            return True
        return False

    head = rng.permutation(np.repeat([0, 1], [1000, 200]))
    assert is_refused(np.append(head, [1] * 800))
    assert is_refused(np.append(head, [1] * 300))  # Up to a half.
    assert not is_refused(np.append(head, [1] * 333))
    assert not is_refused(np.append(head, [0] * 800))
    level = np.arange(2000) % 2
    assert not is_refused(np.sort(level))
    assert not is_refused(np.tile(np.sort(level[:100]), 20))
    for _ in range(5):
        assert not is_refused(rng.permutation(level))
        assert not is_refused(np.repeat(level[:100], rng.geometric(0.03, 100)))
        for gap in 1, 2, 3, 5:  # Sorted by a feature.
            assert not is_refused(level[np.argsort(rng.normal(gap * level))])
