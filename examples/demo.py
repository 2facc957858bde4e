"""Tune a pipeline, then fit a larger problem beside scikit-learn."""

import time

import numpy as np
import sklearn.svm
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmkit

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
grid = {"svc__C": [1, 10, 100], "svc__gamma": [0.003, 0.01, 0.03]}
search = GridSearchCV(make_pipeline(StandardScaler(), svmkit.SVC()), grid).fit(X, y)
print(f"digits: {search.best_params_}, test accuracy {search.score(X_test, y_test):.1%}")

data = make_classification(25_000, 20, n_informative=12, flip_y=0.05, random_state=0)
X, X_test, y, y_test = train_test_split(*data, test_size=0.2, random_state=0)
print(f"\n{len(X):,} rows, {X.shape[1]} features")
labels = []
for library in (sklearn.svm, svmkit):
    start = time.perf_counter()
    model = library.SVC().fit(X, y)
    fitted = time.perf_counter()
    labels.append(model.predict(X_test))
    print(
        f"{library.__name__:12} fit {fitted - start:6.2f} s, predict "
        f"{time.perf_counter() - fitted:5.2f} s, accuracy {np.mean(labels[-1] == y_test):.1%}"
    )
print(f"the two agree on {np.mean(labels[0] == labels[1]):.2%} of {len(X_test):,} test rows")
