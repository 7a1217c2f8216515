"""A neural cache (Grave, Joulin and Usunier 2017): a word that was just used is used again.

An LSTM forgets within a few sentences that an article is about Kodak. The cache keeps, for each
recent word, the vector h from which the model predicted it. Those words then vote for themselves,
the more strongly the more recent they are, the more their h is like the present one, and the more
they surprised the model (Verwimp et al. 2018). Nothing is trained.
"""

from collections.abc import Iterator

import numpy as np

from rnnlm.compat import Array, chainer, to_cpu
from rnnlm.fast.products import precision, product
from rnnlm.model import LanguageModel

SIZE = 2000  # words
SHARPNESS = 10.0  # of the vote
HALF_AGE = 200  # words after which a vote counts half
WEIGHTS = np.array([0, 0.05, 0.1, 0.2, 0.4])  # of the usual number of votes, beside the model's 1
FADING = 0.98  # with each word, of the evidence for a weight
STRETCH = 500  # words read at a time


def with_cache(model: LanguageModel, ids: np.ndarray, log_probs: np.ndarray) -> np.ndarray:
    """Takes the model's own ln P of ids[1:]. Returns ln((P + its votes) / (1 + all votes)).

    Some texts repeat themselves more than others. So that is computed for each of WEIGHTS, and each
    result is trusted as far as it has predicted the last words.
    """
    mixture, all_votes, log_trust = log_probs.copy(), 0.0, np.zeros(len(WEIGHTS))
    for part, right, total in count_votes(model, ids, log_probs):
        usual = (all_votes + total.cumsum()) / (np.arange(part.start, part.stop) + 1)  # so far
        all_votes += total.sum()
        scale = WEIGHTS[:, None] / (usual + 1e-20)  # (weights, T)
        with np.errstate(divide="ignore"):  # a word that is not in the cache has ln 0
            each = np.logaddexp(log_probs[part], np.log(scale * right)) - np.log1p(scale * total)
        for t, found in enumerate(each.T, part.start):
            mixture[t] = np.logaddexp.reduce(log_trust + found) - np.logaddexp.reduce(log_trust)
            log_trust = FADING * log_trust + found
    return mixture


def count_votes(
    model: LanguageModel, ids: np.ndarray, log_probs: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Each stretch, its votes for the word that came, (T,), and its votes for any word, (T,)."""
    xp, keys, end = model.xp, None, 0
    for h in outputs(model, ids[:-1]):  # (T, H), for the words from `start` to `end`
        start, end = end, end + len(h)
        h = h / (xp.linalg.norm(h, axis=1, keepdims=True) + 1e-20)
        keys = h if keys is None else xp.concatenate([keys[-SIZE:], h])
        voters = slice(end - len(keys), end)
        words, surprise = xp.asarray(ids[1:][voters]), xp.asarray(abs(log_probs[voters]))
        age = xp.arange(len(keys) - len(h), len(keys))[:, None] - xp.arange(len(keys))
        recency = ((age > 0) & (age <= SIZE)) / (HALF_AGE + abs(age))  # (T, keys)
        votes = xp.exp(SHARPNESS * product(h, keys.T)) * recency * surprise
        right = votes * (words == words[-len(h) :, None])
        yield slice(start, end), to_cpu(right.sum(axis=1)), to_cpu(votes.sum(axis=1))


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
