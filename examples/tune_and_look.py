"""Search C and gamma, diagnose the result, and write pictures of it to the current folder."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.preprocessing import StandardScaler

from svmkit import SVC, SVCCV, SVRCV, diagnose
from svmkit.plot import KernelDisplay, MarginDisplay, SearchDisplay

X, y = load_wine(return_X_y=True)
print(diagnose(SVC().fit(X, y), X, y), end="\n\n")
print(diagnose(SVCCV(preprocessor=StandardScaler()).fit(X, y), X, y))

X, y = make_moons(300, noise=0.25, random_state=0)
search = SVCCV().fit(X, y)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
SearchDisplay.from_estimator(search, ax=left)
MarginDisplay.from_estimator(search, X, y, ax=right)
figure.savefig("search_and_margin.png", dpi=90)

figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
x = np.linspace(-10, 10, 150)[:, None]
wave = np.sinc(x[:, 0] / np.pi) + np.random.default_rng(0).normal(0, 0.08, len(x))
MarginDisplay.from_estimator(
    SVRCV(cv=[(np.arange(0, 150, 2), np.arange(1, 150, 2))]).fit(x, wave), x, wave, ax=axes[0]
)
X, y = load_digits(n_class=5, return_X_y=True)
model = SVC().fit(X, y)
MarginDisplay.from_estimator(model, X, y, ax=axes[1])
KernelDisplay.from_estimator(model, X, y, ax=axes[2])
figure.savefig("tube_histogram_kernel.png", dpi=90)
