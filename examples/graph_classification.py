"""Classify graphs with a kernel function: Weisfeiler-Lehman's count of shared neighbourhoods.

The samples are any Python objects. The function is asked for blocks as the solver needs them, and
at predict only against the support vectors.
"""

from collections import Counter
from functools import cache

import numpy as np

from svmkit import SVC


def random_tree(rng, prefers_hubs):
    """A tuple of each node's neighbours. New nodes join any node, or one that has many edges."""
    edges = [(0, 1)]
    for node in range(2, 60):
        edges.append((int(rng.choice(np.ravel(edges) if prefers_hubs else node)), node))
    return tuple(tuple(a + b - node for a, b in edges if node in (a, b)) for node in range(60))


@cache
def neighbourhoods(graph):
    labels = [len(neighbours) for neighbours in graph]
    deeper = [
        (own, *sorted(labels[n] for n in near)) for own, near in zip(labels, graph, strict=True)
    ]
    return Counter(labels + deeper)


def shared_neighbourhoods(left, right):
    left, right = ([neighbourhoods(graph) for graph in side] for side in (left, right))
    return [[sum(a[key] * b[key] for key in a.keys() & b.keys()) for b in right] for a in left]


rng = np.random.default_rng(0)
y = np.arange(200) % 2
graphs = [random_tree(rng, label) for label in y]

model = SVC(kernel=shared_neighbourhoods, C=0.01).fit(graphs[:140], y[:140])
accuracy = model.score(graphs[140:], y[140:])
print(f"{accuracy:.0%} of new graphs are right, with {len(model.support_)} support graphs")
assert accuracy > 0.85
