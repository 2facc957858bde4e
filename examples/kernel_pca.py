"""Feed a string kernel's matrix to scikit-learn's KernelPCA."""

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.neighbors import KNeighborsClassifier

from svmkit.kernels import Spectrum

rng = np.random.default_rng(0)
ancestors = rng.choice(list("ACGT"), (3, 80))
families = np.arange(300) % 3
mutated = rng.random((300, 80)) < 0.2
letters = np.where(mutated, rng.choice(list("ACGT"), (300, 80)), ancestors[families])
reads = ["".join(row) for row in letters]
train, test = reads[:200], reads[200:]

kernel = Spectrum(k=4) + Spectrum(k=6)
pca = KernelPCA(n_components=2, kernel="precomputed")
points, new_points = pca.fit_transform(kernel(train)), pca.transform(kernel(test, train))

accuracy = KNeighborsClassifier().fit(points, families[:200]).score(new_points, families[200:])
print(f"{kernel}: two components place {accuracy:.0%} of new reads in their family")
assert accuracy > 0.95
