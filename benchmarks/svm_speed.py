"""The rejection SVM's time over that of other SVMs, and of a grid search."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from _common import few, load, race, run_parts, seconds, show, sized, synthetic, whole
from joblib import parallel_config
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from skreject import KernelRejectionSVM, KernelRejectionSVMCV

TWO_CLASSES = few(("magic", "cod_rna", "synthetic"))
MANY_CLASSES = few(("letter", "pendigits", "mfeat", "vehicle"))


def ratios(ours: float, *peers: float) -> list[str]:
    return [f"{ours / peer:.2f}" for peer in peers]


def against_intelex(folder: Path | None) -> None:
    if not find_spec("sklearnex"):
        print("\nscikit-learn-intelex is not installed, so its table is left out.")
        return
    from sklearnex.svm import SVC as IntelSVC

    columns = "`fit`", "it on float32", "its predict ms", "`predict`", "it on float32"
    show("Set", "Rows", "intelex fit s", *columns, header=True)
    for name in TWO_CLASSES:
        X, y = whole(name, folder)
        caches = [IntelSVC(C=10, cache_size=size) for size in (200, 1024, 4096)]
        peer = min(caches, key=lambda model: seconds(model.fit, X, y, repeat=2))
        rough = IntelSVC(C=10, cache_size=peer.cache_size)
        entries = (
            (KernelRejectionSVM(C=10), X),
            (peer, X),
            (rough, X.astype(np.float32)),
        )
        fit = race([partial(model.fit, rows, y) for model, rows in entries], 5)
        predict = race([partial(m.predict, rows[:5000]) for m, rows in entries], 15)
        fits = f"{fit[1]:.2f}", *ratios(*fit)
        show(name, f"{len(y):,}", *fits, f"{1e3 * predict[1]:.0f}", *ratios(*predict))


def against_svc(folder: Path | None) -> None:
    show(
        "Set",
        "`fit` over `SVC`'s",
        "on one thread",
        "`predict`",
        "on one thread",
        header=True,
    )
    for name in TWO_CLASSES:
        X, y = whole(name, folder)
        models = (
            SVC(C=10, cache_size=1024),
            *(KernelRejectionSVM(n_jobs=n, C=10) for n in (None, 1)),
        )
        theirs, *fits = race([partial(model.fit, X, y) for model in models], 1)
        slow, *fast = race([partial(model.predict, X[:5000]) for model in models], 3)
        shares = *np.divide(fits, theirs), *np.divide(fast, slow)
        show(name, *(f"{share:.2f}" for share in shares))


def one_row(folder: Path | None) -> None:
    show("One row", "`SVC` predict µs", "`predict`", header=True)
    for name in few(("magic", "letter", "mfeat")):
        X, y = whole(name, folder)
        models = KernelRejectionSVM(C=10).fit(X, y), SVC(C=10).fit(X, y)
        # Each answers several times in a row, as in a server, so its caches are warm.
        times = [
            [seconds(model.predict, X[[row]], repeat=21) for model in models]
            for row in range(50)
        ]
        ours, theirs = np.median(times, axis=0)
        show(name, f"{1e6 * theirs:.0f}", *ratios(ours, theirs))


def many_classes(folder: Path | None) -> None:
    peers = "one-vs-rest `SVC`", "the same with `n_jobs=2`", "plain `SVC`"
    show("Set", "Rows", "Classes", "our fit s", *peers, header=True)
    for name in MANY_CLASSES:
        X, y = whole(name, folder)
        svc = SVC(C=10, cache_size=1024)
        by_class = (OneVsRestClassifier(svc, n_jobs=n) for n in (None, 2))
        fits = [
            partial(m.fit, X, y) for m in (KernelRejectionSVM(C=10), *by_class, svc)
        ]
        # LIBSVM releases the interpreter lock, and threads spare it copying X.
        with parallel_config("threading"):
            times = race(fits, 3 if name == "letter" else 15)
        show(name, f"{len(y):,}", y.max() + 1, f"{times[0]:.2f}", *ratios(*times))


def against_grid_search(folder: Path | None) -> None:
    columns = "Time over the search's", "the same with `n_jobs=2`", "Our test R_c"
    show("Set", *columns, "The search's", header=True)
    n = sized(3000, 200)
    for name in few(("magic", "phoneme", "spambase", "pendigits")):
        X, y = load(name, folder)
        X, Cs, thetas = scale(X), [1, 3, 10, 30, 100], [0.1, 0.2, 0.3]
        gammas = np.array([0.25, 1, 4]) / X.shape[1]
        grid = {"C": Cs, "gamma": gammas, "theta": thetas}
        models: list[Any] = [
            KernelRejectionSVMCV(Cs=Cs, gammas=gammas, thetas=thetas),
            *(
                GridSearchCV(KernelRejectionSVM(C=10), grid, cv=3, n_jobs=jobs)
                for jobs in (None, 2)
            ),
        ]
        times = race([partial(model.fit, X[:n], y[:n]) for model in models], 3)
        risks = (1 - model.score(X[n:], y[n:]) for model in models[:2])
        show(name, *ratios(*times), *(f"{r:.4f}" for r in risks))


def against_cvxopt(folder: Path | None) -> None:
    show(
        "2,000 rows",
        "cvxopt s",
        "ours s",
        "speed-up",
        "objectives differ by",
        header=True,
    )
    for name in few(("magic", "phoneme")):
        X, y = (part[: sized(2000, 100)] for part in whole(name, folder))
        reference, ours = (
            KernelRejectionSVM(solver="cvxopt", C=10),
            KernelRejectionSVM(C=10),
        )
        slow, fast = seconds(reference.fit, X, y), seconds(ours.fit, X, y, repeat=5)
        difference = abs(ours.objective_ / reference.objective_ - 1)
        show(
            name,
            f"{slow:.1f}",
            f"{fast:.2f}",
            f"{slow / fast:.0f}x",
            f"{difference:.1e}",
        )


if __name__ == "__main__":
    warm_up = synthetic(3500, 20)  # Compiles.
    KernelRejectionSVM(C=10).fit(*warm_up).predict(warm_up[0])
    run_parts(
        __doc__,
        against_intelex,
        against_svc,
        one_row,
        many_classes,
        against_grid_search,
        against_cvxopt,
    )
