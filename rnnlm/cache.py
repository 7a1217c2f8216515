"""A neural cache (Grave, Joulin and Usunier 2017): a word that was just used is used again.

An LSTM forgets within a few sentences that an article is about Kodak. The cache keeps, for each
recent word, the vector h from which the model predicted it. Those words then vote for themselves,
the more strongly the more recent they are and the more their h is like the present one.
Nothing is trained.
"""

from collections.abc import Iterator

import numpy as np

from rnnlm.compat import Array, chainer, to_cpu
from rnnlm.fast.products import precision, product
from rnnlm.model import LanguageModel

SIZE = 2000  # words
SHARPNESS = 10.0  # of the vote
HALF_AGE = 150  # words after which a vote counts half
SHARE = 0.12  # of the probability
STRETCH = 500  # words read at a time


def with_cache(model: LanguageModel, ids: np.ndarray, log_probs: np.ndarray) -> np.ndarray:
    """Takes the model's own ln P of ids[1:]. Returns ln((1 - SHARE) P + SHARE P_cache)."""
    xp, mixture = model.xp, log_probs.copy()
    keys, end = None, 0
    for h in outputs(model, ids[:-1]):  # (T, H), for the words from `start` to `end`
        start, end = end, end + len(h)
        h = h / (xp.linalg.norm(h, axis=1, keepdims=True) + 1e-20)
        keys = h if keys is None else xp.concatenate([keys[-SIZE:], h])
        words = xp.asarray(ids[1:][end - len(keys) : end])
        age = xp.arange(len(keys) - len(h), len(keys))[:, None] - xp.arange(len(keys))
        recency = ((age > 0) & (age <= SIZE)) / (HALF_AGE + abs(age))  # (T, keys)
        votes = xp.exp(SHARPNESS * product(h, keys.T)) * recency
        right = words == words[-len(h) :, None]
        from_cache = to_cpu((votes * right).sum(axis=1) / (votes.sum(axis=1) + 1e-20))
        with np.errstate(divide="ignore"):  # a word that is not in the cache has ln 0
            mixture[start:end] = np.logaddexp(
                np.log(1 - SHARE) + log_probs[start:end], np.log(SHARE * from_cache)
            )
    mixture[0] = log_probs[0]  # the cache is still empty
    return mixture


def outputs(model: LanguageModel, ids: np.ndarray) -> Iterator[Array]:
    """The h that the output layer gets after each word.

    A network returns only scores. So this reads with a copy whose output matrix is the identity.
    """
    bare = model.copy("share")
    xp, (_, output) = model.xp, bare.ends
    output.W, output.b = chainer.Variable(xp.eye(output.W.shape[1], dtype=np.float32)), None
    state = bare.make_initial_state(1)
    for start in range(0, len(ids), STRETCH):
        x_window = xp.asarray(ids[start : start + STRETCH, None])
        with chainer.no_backprop_mode(), precision(xp, model.mixed):
            state, h = bare.forward_steps(x_window, None, state, False, model.stepwise)
        yield h.array[:, 0]
