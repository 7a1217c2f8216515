"""The log probability that a model gives each token of some sentences, or of one long stream."""

import itertools

import numpy as np

from rnnlm.compat import Array, F, State, Variable, chainer
from rnnlm.model import LanguageModel
from rnnlm.window import softmax_in_place

STRETCH_FLOATS = 2**24  # the most in y, (T, B, V), at a time
SENTENCES = 40  # scored side by side
COLUMNS, LEGS, LEAST_COLUMN = 20, 32, 512  # see stream_log_probs
SAME_STATE = 1e-4  # states this close give log probabilities that differ by less

to_cpu = chainer.backends.cuda.to_cpu


def perplexity(log_probs: np.ndarray) -> float:
    return float(np.exp(-log_probs.mean(dtype=np.float64)))


def read(model: LanguageModel, ids: np.ndarray, state: State) -> tuple[State, np.ndarray]:
    """Read columns of ids, (T + 1, B). Returns the state and ln P of all rows but the first."""
    xp, B = model.xp, ids.shape[1]
    words, log_probs = xp.asarray(ids), xp.empty((len(ids) - 1, B), np.float32)
    widest = max(len(model.vocab), 16 * model.n_units)
    stretch = 1 if model.stepwise else max(1, STRETCH_FLOATS // (B * widest))
    with chainer.no_backprop_mode():
        for i in range(0, len(log_probs), stretch):
            x, t = words[:-1][i : i + stretch], words[1:][i : i + stretch]
            if model.stepwise:
                state, y = model.forward_one_step(x[0], None, state, train=False)
                log_probs[i] = -F.softmax_cross_entropy(y, t[0], reduce="no").array
            else:
                state, y = model.forward_window(x, None, state, train=False)
                flat = softmax_in_place(y.array.reshape(t.size, -1), t.ravel())
                log_probs[i : i + stretch] = flat.reshape(t.shape)
            del y  # before the next one is made
    return state, to_cpu(log_probs)


def sentence_log_probs(model: LanguageModel, sentences: list[np.ndarray]) -> list[np.ndarray]:
    """ln P of each id of each sentence, read after <eos> from a zero state."""
    results = [np.empty(0)] * len(sentences)
    waiting = sorted(range(len(sentences)), key=lambda k: len(sentences[k]))
    while waiting:
        longest = len(sentences[waiting[-1]])
        # Sentences of like length go together, so that padding stays a small share.
        batch = [k for k in waiting[-SENTENCES:] if len(sentences[k]) >= 0.7 * longest]
        del waiting[-len(batch) :]
        ids = np.full((longest + 1, len(batch)), model.vocab.eos, np.int32)
        for column, k in enumerate(batch):
            ids[1 : len(sentences[k]) + 1, column] = sentences[k]
        _, log_probs = read(model, ids, model.make_initial_state(len(batch)))
        for column, k in enumerate(batch):
            results[k] = log_probs[: len(sentences[k]), column]
    return results


def stream_log_probs(model: LanguageModel, ids: np.ndarray) -> np.ndarray:
    """ln P of ids[1:], read as one stream from a zero state, as the 2015 program evaluates.

    One row at a time is slow, but a network forgets. So the stream is cut into columns, all read
    side by side from zero states. Then each column's reader runs on into the next column,
    correcting it, until its state is the one already found there: from then on nothing changes.
    """
    n = len(ids) - 1
    columns = min(COLUMNS, n // LEAST_COLUMN)
    if columns < 4:
        return read(model, ids[:, None], model.make_initial_state(1))[1][:, 0]

    n_legs = columns * LEGS  # states are compared at the end of each leg
    leg = -(-n // n_legs)
    padded = np.resize(ids, n_legs * leg + 1)
    log_probs = np.empty((n_legs, leg), np.float32)
    zero = {name: to_cpu(row.array) for name, row in model.make_initial_state(1).items()}
    before = {name: np.repeat(row, n_legs + 1, axis=0) for name, row in zero.items()}
    stale = np.ones(n_legs + 1, bool)  # this leg has not been read from its state in `before`

    for turn in itertools.count():
        legs = np.flatnonzero(stale[:-1])
        if turn < LEGS:
            legs = np.arange(turn, n_legs, LEGS)
        elif turn >= 2 * LEGS:  # this network does not forget: go in order, at linear cost
            legs = legs[:1]
        if not len(legs):
            break
        state = {name: Variable(model.xp.asarray(rows[legs])) for name, rows in before.items()}
        state, found = read(model, padded[legs * leg + np.arange(leg + 1)[:, None]], state)
        log_probs[legs], stale[legs] = found.T, False
        for name, rows in before.items():
            after: Array = to_cpu(state[name].array)
            same = np.isclose(after, rows[legs + 1], SAME_STATE, SAME_STATE, equal_nan=True)
            stale[legs + 1] |= ~same.all(axis=1)
            rows[legs + 1] = after
    return log_probs.ravel()[:n]
