"""How closely is a target coverage of 0.8 met on new rows? Peer: scikit-fallback."""

import warnings

import numpy as np
from _common import few, load, parser, show, sized
from skfb.estimators import RateFallbackClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skreject import CoverageThresholdWrapper

SETS, TARGET, N_TRAIN = ("spambase", "phoneme", "pendigits"), 0.8, 2000
MODELS = {
    "logistic regression": LogisticRegression(max_iter=1000),
    "forest": RandomForestClassifier(random_state=0),
    "depth-3 tree": DecisionTreeClassifier(max_depth=3, random_state=0),
    "full tree": DecisionTreeClassifier(random_state=0),
    "5-NN": KNeighborsClassifier(),
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=sized(10, 1))
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", module="skfb")
    data = [load(name, options.data) for name in SETS]
    show("Classifier", *SETS, "all three", "scikit-fallback", header=True)
    for title, classifier in few(MODELS).items():
        misses = np.empty((2, len(SETS), options.seeds))
        for index, seed in np.ndindex(misses.shape[1:]):
            X, y = data[index]
            train, test = np.split(
                np.random.default_rng(seed).permutation(len(y)), [N_TRAIN]
            )
            X = StandardScaler().fit(X[train]).transform(X)
            ours = CoverageThresholdWrapper(
                classifier, coverage=TARGET, random_state=seed
            )
            peer = RateFallbackClassifierCV(
                classifier, fallback_rate=1 - TARGET, fallback_mode="return"
            )
            for who, model in enumerate([ours, peer]):
                predicted = np.asarray(model.fit(X[train], y[train]).predict(X[test]))
                misses[who, index, seed] = abs((predicted != -1).mean() - TARGET)
        figures = *misses[0].mean(axis=1), misses[0].mean(), misses[1].mean()
        show(title, *(f"{figure:.3f}" for figure in figures))


if __name__ == "__main__":
    main()
