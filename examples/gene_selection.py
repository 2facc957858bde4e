"""Find the few genes that matter, in simulated expression data with far more genes than samples."""

import numpy as np
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from svmkit import SVC, LinearSVC, l1_min_c

rng = np.random.default_rng(0)
y = np.arange(80) % 2
X = rng.normal(size=(80, 5000))
X[:, :10] += 1.3 * (y[:, None] - 0.5)  # the first ten genes differ between the groups

selectors = {
    "recursive elimination": RFE(SVC(kernel="linear"), n_features_to_select=10, step=0.02),
    "1-norm SVM": SelectFromModel(LinearSVC(penalty="l1", C=2 * l1_min_c(X, y))),
}
for name, selector in selectors.items():
    # Selecting inside each fold keeps the held-out samples from choosing their own genes.
    accuracy = cross_val_score(make_pipeline(selector, SVC(kernel="linear")), X, y).mean()
    genes = selector.fit(X, y).get_support(indices=True)
    print(f"{name}: {np.sum(genes < 10)} of {len(genes)} genes are real; accuracy {accuracy:.0%}")
