"""Classify sequences of any length with a Fisher kernel (Jaakkola and Haussler).

One Markov chain is fitted to all training sequences. A sequence's Fisher score is the slope of its
log-likelihood in that chain's parameters, and the kernel is the product of two scores, scaled by
the Fisher information.
"""

import numpy as np

from svmkit import SVC

STATES = 4


def walk(rng, transitions):
    states = [0]
    for draw in rng.random(rng.integers(60, 200)):
        states.append(transitions[states[-1]].cumsum().searchsorted(draw))
    return np.array(states)


def steps(sequence):
    pairs = STATES * sequence[:-1] + sequence[1:]
    return np.bincount(pairs, minlength=STATES**2).reshape(STATES, STATES)


class FisherKernel:
    def __init__(self, sequences):
        totals = sum(map(steps, sequences))
        self.transitions = totals / totals.sum(axis=1, keepdims=True)
        scores = self.scores(sequences)
        self.inverse_information = np.linalg.pinv(scores.T @ scores / len(scores), rtol=1e-10)

    def scores(self, sequences):
        """The slopes in the logits of the transitions: steps seen, less steps expected."""
        seen = np.array([steps(sequence) for sequence in sequences])
        return (seen - seen.sum(axis=2, keepdims=True) * self.transitions).reshape(len(seen), -1)

    def __call__(self, left, right):
        return self.scores(left) @ self.inverse_information @ self.scores(right).T


rng = np.random.default_rng(0)
chains = rng.dirichlet(np.full(STATES, 10), (2, STATES))
y = np.arange(400) % 2
sequences = [walk(rng, chains[label]) for label in y]

model = SVC(kernel=FisherKernel(sequences[:300])).fit(sequences[:300], y[:300])
accuracy = model.score(sequences[300:], y[300:])
print(f"{accuracy:.0%} of new sequences are traced to their chain")
assert accuracy > 0.9
