"""A classifier that rejects the rows of a class that nobody labelled."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.utils import Tags

from skreject._base.empty import if_empty, no_numbers, no_probabilities
from skreject._base.gate import Gate, Rating, Verdict
from skreject._base.rejector import Rejector, fit_method
from skreject._base.schema import validate_input
from skreject._utils import params
from skreject._utils.blas import one_blas_thread
from skreject._utils.labels import require_two_classes
from skreject._utils.tables import without_duplicates
from skreject._utils.training import TrainingSet, warn_of_few_groups
from skreject.hidden._columns import Standard
from skreject.hidden._mixture import Mixture
from skreject.hidden._ridge import EXACT_ROWS, expand
from skreject.hidden._scaling import View, choose, rescaled, try_scales
from skreject.hidden._study import Setting, Study

# So many standard errors of evidence count as having found a class. A normal
# variable exceeds that 0.6% of the time.
FOUND = 2.5


def _check_setting(name: str, value: Any) -> None:
    if isinstance(value, str):
        params.check_option(name, value, ("auto",))
    else:
        params.check_positive(name, value)


def decide_from_states(states: NDArray, emission: NDArray) -> Verdict:
    """Decide on rows, from each one's probabilities of the states."""
    proba = states @ emission
    known = states[:, :-1].max(axis=1)
    hidden = states[:, -1]
    confidence = np.where(known >= hidden, known, known - hidden)
    return Gate(0.0).apply(Rating(proba.argmax(axis=1), confidence, scores=proba))


class HiddenClassClassifier(Rejector):
    """Model a class that hides under the known labels, and reject its rows.

    A row belongs to a known class and shows its label, or to the hidden class and shows
    a label drawn from `label_mix_`. This learns where each lies, from the labels alone,
    and says whether they support a hidden class at all. A class that hides under a
    single label cannot be seen. Unless it has `found_` one, it rejects nothing.

    Parameters
    ----------
    gamma : float or "auto", default="auto"
        The kernel is ``exp(-gamma * squared distance)``. "auto" takes the value that
        makes held-out labels likeliest.
    alpha : float or "auto", default="auto"
        The ridge penalty, chosen in the same way. More gives smoother classes.
    scaling : {"auto", None}, default="auto"
        "auto" standardises the columns, or if that makes held-out labels likelier,
        ranks and weighs them. None takes X as it is, for a `gamma` in its own units.
    cost : float, default=0.3
        What a rejection costs in `score`, an error costing 1. It changes no decision.
    reject_label : str, number or None, default="auto"
        What `predict` returns where the hidden class is the likeliest. "auto" is
        "reject" for text labels and -1 for others, or a free value if that is a class.
        None makes `predict` answer every row.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and the landmarks that are used beyond 2,000 rows. None acts
        as 0, so that the same rows give the same evidence.

    Attributes
    ----------
    found_ : bool
        Whether `evidence_` is above 2.5. If not, no row is rejected, and the next
        three attributes mean little.
    hidden_share_ : float
        The hidden class's share of the training rows, by weight.
    label_mix_ : ndarray of shape (n_classes,)
        The chance that a hidden row shows each of `classes_`.
    hidden_proba_ : ndarray of shape (n_samples,)
        The probability that each training row is hidden, given its label too.
    evidence_ : float
        How much better held-out labels are foretold than by the best model with no
        hidden class, in standard errors of the log-likelihood.
    gamma_, alpha_ : float
        The values in use.
    classes_ : ndarray of shape (n_classes,)
        The known classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    ExploratoryLearner : Buy features for the rows that need them.
    NoveltyDetector : Veto the rows that are unlike those of training.

    Notes
    -----
    Up to 2,000 rows a fit is exact. Beyond that the kernel is approximated with 800
    random rows, and time and memory grow linearly. With k classes, the limit is
    5,000,000 / (k + 1) rows.

    The scaling tests one column at a time, so it can drop two that matter only
    together. A sparse X of over 10 million cells is only standardised.

    References
    ----------
    - P. Zhao, Y.-J. Zhang and Z.-H. Zhou, "Exploratory machine learning with unknown
      unknowns", AAAI, 2021.
    - A. P. Dempster, N. M. Laird and D. B. Rubin, "Maximum likelihood from incomplete
      data via the EM algorithm", Journal of the Royal Statistical Society B, 39(1),
      1977.

    Examples
    --------
    >>> from skreject import HiddenClassClassifier
    >>> from skreject.datasets import make_hidden_class
    >>> data = make_hidden_class(900, random_state=0)
    >>> model = HiddenClassClassifier().fit(data.data[:, [0, 1, 10]], data.target)
    >>> model.found_, round(model.hidden_share_, 1)
    (True, 0.3)
    >>> model.predict([[-2, 0, 0], [0, 0, 6], [2, 0, 0]])
    array([ 0, -1,  1])
    """

    __metadata_request__fit = {"sample_weight": True, "groups": True}  # noqa: RUF012
    _parameter_rules = Rejector._parameter_rules | {
        "gamma": _check_setting,
        "alpha": _check_setting,
        "scaling": params.optional(params.check_option, ("auto",)),
    }
    #: Whether it rejects the rows of a class that it only suspects.
    _rejects_unfounded = False

    def __init__(
        self,
        *,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        scaling: str | None = "auto",
        cost: float = 0.3,
        reject_label: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.gamma = gamma
        self.alpha = alpha
        self.scaling = scaling
        self.cost = cost
        self.reject_label = reject_label
        self.random_state = random_state

    @fit_method
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the model, and weigh it against those with no hidden class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Finite numbers.
        y : array-like of shape (n_samples,)
            The known labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts beside the others. A weight is no further label,
            so large ones add no evidence.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient's visits, do not vouch for each other.

        Returns
        -------
        self : HiddenClassClassifier
            The fitted estimator.
        """
        X = self._read(X, reset=True)
        data = TrainingSet.read(X, y, sample_weight, groups, to_split=False)
        self._fit(data)  # It refuses a single group, which then needs no warning.
        warn_of_few_groups(data.groups)
        return self

    def _views(self, data: TrainingSet, seed: int) -> list[View]:
        """Return the scales to choose from."""
        if self.scaling is None:
            return [View.of(None, data, seed)]
        return try_scales(Standard.fit(data.X, data.row_weights), data, seed)

    def _fit(self, whole: TrainingSet) -> Mixture:
        seed = params.draw_seed(0 if self.random_state is None else self.random_state)
        X = whole.X
        y = whole.y
        counts = whole.row_weights > 0
        data = whole if counts.all() else whole.subset(np.flatnonzero(counts))
        classes = np.unique(data.y)
        where = "y" if counts.all() else "y, without the rows of zero weight,"
        require_two_classes(classes, where)

        self._set_classes(classes, also_avoid=np.unique(y))
        # On small matrices, the threads of NumPy and of SciPy only hinder each other.
        with one_blas_thread() if len(data.y) <= EXACT_ROWS else nullcontext():
            mixture = self._learn(self._views(data, seed))
        self.hidden_proba_ = np.empty(len(y))
        self.hidden_proba_[counts] = mixture.posterior[-1]
        if not counts.all():
            self.hidden_proba_[~counts] = self._given_labels(X[~counts], y[~counts])
        return mixture

    def _learn(self, views: list[View]) -> Mixture:
        self._scale, study = choose(views)
        setting, mixture = study.fit(self.gamma, self.alpha)
        self._set_regression(study, setting, mixture.targets, mixture.sharpness)
        self._emission = mixture.emission
        self.label_mix_ = mixture.emission[-1].copy()
        self.hidden_share_ = study.sample.mean(mixture.posterior[-1])
        self.evidence_ = study.evidence(mixture, choose(views, View.rivals_fits).study)
        self.found_ = self.evidence_ > FOUND
        self._rejects = self.found_ or self._rejects_unfounded
        held_out = decide_from_states(mixture.prior.T, mixture.emission)
        self._rejected_share = study.sample.mean(1.0 - held_out.chance)
        return mixture

    def _set_regression(
        self, study: Study, setting: Setting, targets: NDArray, sharpness: float
    ) -> None:
        self.gamma_, self.alpha_ = setting
        self._centre = study.centre
        self._basis = study.space.basis
        self._intercept = np.average(targets, 1, study.sample.weight)
        self._coef = study.space.coefficients(
            *setting, targets - self._intercept[:, None]
        )
        self._sharpness = sharpness

    def _read(self, X: Any, *, reset: bool) -> Any:
        options = {"accept_sparse": "csr", "dtype": np.float64}
        X = without_duplicates(validate_input(self, X, reset=reset, **options))
        return sparse.csr_array(X) if sparse.issparse(X) else X

    def _states(self, X: Any) -> NDArray:
        """Return each row's probabilities of the known classes, then the hidden one."""
        X = rescaled(self._scale, X)
        sums = expand(X, self._basis, self.gamma_, self._coef, self._centre)
        return softmax(self._sharpness * (sums + self._intercept), axis=1)

    def _given_labels(self, X: Any, y: NDArray) -> NDArray:
        """Return the probability of being hidden. A label of no class says nothing."""
        shown = y[:, None] == self.classes_
        shown[~shown.any(axis=1)] = True
        joint = self._states(X) * (shown @ self._emission.T)
        return np.asarray(joint[:, -1] / joint.sum(axis=1))

    def _decide(self, X: Any, *, quick: bool = False) -> Verdict:
        self._check_fitted()
        states = self._states(self._read(X, reset=False))
        verdict = decide_from_states(states, self._emission)
        return verdict if self._rejects else Gate(-np.inf).apply(verdict)

    @if_empty(no_numbers)
    def predict_hidden_proba(self, X: Any) -> NDArray:
        """Return the probability that each row is of the hidden class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples,)
            It takes for granted that there is such a class: see `found_`.
        """
        self._check_fitted()
        return self._states(self._read(X, reset=False))[:, -1]

    @if_empty(no_probabilities)
    def predict_proba(self, X: Any) -> NDArray:
        """Return the probability that each row would be given each label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            For a row that is surely hidden, this is `label_mix_`.
        """
        return np.asarray(self._decide(X).scores)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
