"""The kernel machine that learns its gate together with its classifier."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skreject._utils.params import check_positive, optional
from skreject.svm._base import KernelMachine
from skreject.svm._problem import Loss


class KernelRejectionSVM(KernelMachine):
    """A kernel classifier h and a gate g, learned together.

    The model of Cortes, DeSalvo and Mohri (2016). It answers with the sign of h
    where g is positive. With ``beta = 1 / (1 - 2 theta)`` it minimises::

        sum s * max(1 + (g - y h) / 2, theta (1 - beta g), 0)
            + |h|^2 / (2 C) + |g|^2 / (2 C_gate)

    `decision_function` is h and `score_samples` is g. More than two classes are
    one-vs-rest: the label has the largest h, and the confidence is the smaller of
    that class's h and g.

    Inside the reject region h is near 0, so labels forced out of it are poor. Far
    from all data the offset decides, so this is no novelty detector.

    :class:`KernelRejectionSVMCV` tunes the settings, which lowers the risk further.

    Parameters
    ----------
    cost : float, default=0.2
        What a rejection really costs, an error costing 1. `score` uses it.
    theta : float, default=None
        The cost of a rejection in the training loss, between 0 and 0.5. Lower
        rejects more. None means `cost`.
    C : float or "auto", default="auto"
        The inverse strength of the penalty on h. "auto" is the lower the further each
        row lies from its nearest neighbour under the kernel. For a kernel that is not
        1 on its diagonal, such as "poly", it is 10.
    C_gate : float, default=None
        The same for g. None means `C`.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, \
            default="rbf"
        As in ``SVC``. A callable takes two blocks of rows, perhaps in threads.
    gamma : {"scale", "auto", "median"} or float, default="scale"
        As in ``SVC``. "median" is one over the median squared distance between
        distinct rows, among at most 1,000 of them.
    degree : int, default=3
        The degree of "poly".
    coef0 : float, default=0.0
        The constant in "poly" and "sigmoid".
    fit_intercept : bool, default=True
        Whether to add 1 to the kernel: a penalised offset, as in ``LinearSVC``.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each row of a class.
    solver : {"auto", "cd", "cvxopt"}, default="auto"
        "auto" is "cd", compiled coordinate ascent. "cvxopt" is a slow reference
        that takes at most 4,000 rows.
    n_components : int, default=None
        Solve on so many Nystroem features, in time linear in the rows. None, or a
        number that reaches the rows, is the exact kernel.
    tol : float, default=1e-3
        The relative duality gap to stop at.
    max_iter : int, default=10_000
        The limit on outer steps, each of which is up to 32 sweeps.
    cache_size : float, default=2048
        The most memory for stored kernel values, in MB. A fit takes only what it
        needs, and at most half of what the machine has to spare.
    reject_label : str, number or None, default="auto"
        What `predict` returns for a rejected row. "auto" is "reject" for text
        labels and -1 for others, or a free value if that is a class. None makes
        `predict` answer every row.
    n_jobs : int, default=None
        Threads, for the classes or for kernel values. None means as many as BLAS may
        use, so that a parallel search does not oversubscribe. It does not change the
        result.
    verbose : int, default=0
        If not 0, show a progress bar with the gap.
    random_state : int, RandomState or None, default=None
        Seeds the Nystroem landmarks and the order of the solver's steps. An exact
        fit is repeatable even with None.

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The training rows that the functions are built on: the support vectors, or
        the Nystroem landmarks.
    objective_ : float
        The primal objective, summed over the one-vs-rest problems.
    dual_gap_ : float
        The relative duality gap on all rows; the largest, with several problems.
    n_iter_ : int
        The number of outer steps; the largest, with several problems.
    theta_ : float
        The level that the loss used.
    C_ : float
        `C` as a number.
    gamma_ : float or None
        `gamma` as a number, if the kernel has one.
    classes_ : ndarray of shape (n_classes,)
        The real classes.
    reject_label_ : str, number or None
        The marker of a rejection.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    See Also
    --------
    KernelRejectionSVMCV : The rejection SVM that chooses its own settings.
    DoubleHingeSVM : An SVM that rejects a band round its boundary.
    RejectOptionClassifier : Reject where an answer is expected to cost more.

    Notes
    -----
    A fit is refused if C times the kernel's values is above 1e11. A sigmoid or
    home-made kernel can make the problem non-convex. The check for that reads 200 rows,
    so it can miss a mild case. Sparse X works with every kernel but a precomputed one.

    References
    ----------
    - C. Cortes, G. DeSalvo and M. Mohri, "Learning with rejection", Algorithmic
      Learning Theory, 2016.
    - C.-J. Hsieh, K.-W. Chang, C.-J. Lin, S. S. Keerthi and S. Sundararajan, "A dual
      coordinate descent method for large-scale linear SVM", ICML, 2008.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skreject import KernelRejectionSVM
    >>> X, y = make_blobs(600, centers=[[-1, 0], [1, 0]], random_state=0)
    >>> model = KernelRejectionSVM(cost=0.2).fit(X, y)
    >>> model.predict([[-2, 0], [0, 0], [2, 0]])
    array([ 0, -1,  1])
    """

    _parameter_rules = KernelMachine._parameter_rules | {
        "C_gate": optional(check_positive)
    }
    _n_functions = 2
    _level = 0.0
    _reach = 7.0

    def __init__(
        self,
        *,
        cost: float = 0.2,
        theta: float | None = None,
        C: float | str = "auto",
        C_gate: float | None = None,
        kernel: str | Callable[..., Any] = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "auto",
        n_components: int | None = None,
        tol: float = 1e-3,
        max_iter: int = 10_000,
        cache_size: float = 2048,
        reject_label: Any = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.cost = cost
        self.theta = theta
        self.C = C
        self.C_gate = C_gate
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.n_components = n_components
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.reject_label = reject_label
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _loss(self, theta: float, C: float) -> Loss:
        C_gate = C if self.C_gate is None else float(self.C_gate)
        return Loss.rejection(theta, C, C_gate)

    def _label(self, *functions: NDArray) -> tuple[NDArray, NDArray]:
        h, g = functions
        if len(self.classes_) == 2:
            return (h[:, 0] > 0).astype(np.intp), g[:, 0]
        code = h.argmax(axis=1)
        return code, np.minimum(h, g)[np.arange(len(code)), code]
