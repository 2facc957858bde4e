"""Tell which scikit-learn package a docstring comes from, by TF-IDF and a linear SVM."""

from collections import Counter

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.discovery import all_estimators, all_functions

from svmkit import LinearSVC

documented = [thing for _, thing in all_estimators() + all_functions() if thing.__doc__]
packages = [thing.__module__.split(".")[1] for thing in documented]
common = {package for package, _ in Counter(packages).most_common(6)}
texts, labels = zip(
    *(
        (thing.__doc__, package)
        for thing, package in zip(documented, packages, strict=True)
        if package in common
    ),
    strict=True,
)

model = make_pipeline(TfidfVectorizer(sublinear_tf=True, stop_words="english"), LinearSVC())
scores = cross_val_score(model, texts, labels, cv=StratifiedKFold(shuffle=True, random_state=0))
print(f"{len(texts)} docstrings, cross-validated accuracy {scores.mean():.1%}")

words, svm = model.fit(texts, labels)[0].get_feature_names_out(), model[-1]
for package, weights in zip(svm.classes_, svm.coef_, strict=True):
    print(f"{package:15}", *words[np.argsort(-weights)[:6]])
