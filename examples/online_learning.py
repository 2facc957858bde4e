"""Follow OnlineSVC by epoch. Writes its history and moving boundary to the current folder."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from sklearn.datasets import make_blobs

from svmkit import OnlineSVC

X, y = make_blobs(360, centers=[[0, 0], [2.5, 1.5]], random_state=0)
X_val, y_val, X, y = X[60:], y[60:], X[:60], y[:60]
model = OnlineSVC(max_iter=20, random_state=0).fit(X, y, X_val=X_val, y_val=y_val)
history = model.history_

figure, axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained")
for ax, name in zip(axes, ("objective", "errors", "validation_loss"), strict=True):
    ax.plot(np.arange(1, 21), history[name])
    ax.set(xlabel="epoch", title=name, xticks=[1, 5, 10, 15, 20])
figure.savefig("online_history.png", dpi=90)

figure, ax = plt.subplots(layout="constrained")
xx, yy = np.meshgrid(np.linspace(-3, 6, 2), np.linspace(-3, 5, 2))


def draw(frame: int) -> None:
    (w,), b = history["coef"][frame], history["intercept"][frame]
    ax.clear()
    ax.scatter(*X.T, c=y, cmap="coolwarm", s=14)
    ax.contour(
        xx, yy, w[0] * xx + w[1] * yy + b, [-1, 0, 1], colors="k", linestyles=["--", "-", "--"]
    )
    ax.set(title=f"after epoch {frame + 1}", xlim=(-3, 6), ylim=(-3, 5))


FuncAnimation(figure, draw, frames=20).save("online_boundary.gif", writer="pillow", fps=4, dpi=70)
print(f"validation accuracy {model.score(X_val, y_val):.1%}")
