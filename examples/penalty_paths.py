"""Compare the five penalties' paths on correlated features. Writes penalty_paths.png."""

import matplotlib.pyplot as plt
import numpy as np

from svmkit import LinearSVC

# Two groups of three features each measure one cause. The other 34 features are noise.
rng = np.random.default_rng(0)
causes = rng.normal(size=(2150, 2))
X = rng.normal(size=(2150, 40))
X[:, :6] = np.repeat(causes, 3, axis=1) + 0.2 * X[:, :6]
y = causes @ [1, -0.6] + 0.3 * rng.normal(size=2150) > 0
train, test = slice(150), slice(150, None)

penalties = {
    "l2": {},
    "l1": {},
    "elasticnet": {},
    "support_features": {"selectivity": 0.2},
    "relevance_features": {"selectivity": 1000},
}
Cs = np.logspace(-3, 0, 25)
colours = ["C0"] * 3 + ["C1"] * 3 + ["0.75"] * 34
figure, axes = plt.subplots(1, 5, figsize=(15, 3.5), sharey=True, layout="constrained")
for ax, (penalty, options) in zip(axes, penalties.items(), strict=True):
    models = [LinearSVC(penalty, C=C, **options).fit(X[train], y[train]) for C in Cs]
    path = np.array([model.coef_[0] for model in models])
    for weights, colour in reversed(list(zip(path.T, colours, strict=True))):
        ax.semilogx(Cs, weights, color=colour)
    ax.set(title=penalty, xlabel="C")
    model = models[Cs.searchsorted(0.09)]
    sizes = np.abs(model.coef_[0])
    is_used = sizes > 0.05 * sizes.max()
    print(
        f"{penalty:>18} at C={model.C:.2f}: {is_used[:6].sum()} of 6 real and {is_used[6:].sum()} "
        f"noise features; accuracy {model.score(X[test], y[test]):.1%}"
    )
axes[0].set_ylabel("weight (grey: noise)")
figure.savefig("penalty_paths.png")
