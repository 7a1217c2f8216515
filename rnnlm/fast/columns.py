"""The log probability of each token of a long stream, as train_ptb.evaluate gives it, faster."""

import itertools

import numpy as np

from rnnlm.compat import Array, F, State, Variable, chainer, to_cpu
from rnnlm.fast.agreement import choose_stride
from rnnlm.fast.products import precision
from rnnlm.fast.window import softmax_in_place
from rnnlm.model import LanguageModel

MOST_FLOATS = 2**24  # in y, (T, B, K), or in the gates, at a time
COLUMNS, LEGS, LEAST_COLUMN = 20, 32, 512  # see stream_log_probs
SAME_STATE = 1e-4  # on PTB this moves the perplexity by under 1e-7 of itself
SAME_STATE_MIXED = 1e-2  # rounding to bfloat16 alone keeps two readers further apart than 1e-4


def stream_log_probs(model: LanguageModel, ids: np.ndarray) -> np.ndarray:
    """ln P of ids[1:], read as one stream from a zero state, as the 2015 program evaluates.

    One row at a time is slow, but a network forgets. So the stream is cut into columns, all read
    side by side from zero states. Then each column's reader runs on into the next column,
    correcting it, until its state is the one already found there: from then on nothing changes.
    """
    choose_stride(model)
    n = len(ids) - 1
    columns = min(COLUMNS, n // LEAST_COLUMN)
    if columns < 4:
        return _read(model, ids[:, None], model.make_initial_state(1))[1][:, 0]

    n_legs = columns * LEGS  # states are compared at the end of each leg
    leg = -(-n // n_legs)
    log_probs = np.empty((n_legs, leg), np.float32)
    zero = {name: to_cpu(row.array) for name, row in model.make_initial_state(1).items()}
    before = {name: np.repeat(row, n_legs + 1, axis=0) for name, row in zero.items()}
    stale = np.ones(n_legs + 1, bool)  # this leg has not been read from its state in `before`
    near = SAME_STATE_MIXED if model.mixed else SAME_STATE

    for turn in itertools.count():
        legs = np.flatnonzero(stale[:-1])
        if turn < LEGS:
            legs = np.arange(turn, n_legs, LEGS)
        elif turn >= 2 * LEGS:  # this network does not forget: go in order, at linear cost
            legs = legs[:1]
        if not len(legs):
            break
        state = {name: Variable(model.xp.asarray(rows[legs])) for name, rows in before.items()}
        places = legs * leg + np.arange(leg + 1)[:, None]
        state, found = _read(model, ids.take(places, mode="wrap"), state)  # the last legs overrun
        log_probs[legs], stale[legs] = found.T, False
        for name, rows in before.items():
            after = to_cpu(state[name].array)
            same = np.isclose(after, rows[legs + 1], near, near, equal_nan=True)
            stale[legs + 1] |= ~same.all(axis=1)
            rows[legs + 1] = after
    return log_probs.ravel()[:n]


def _read(model: LanguageModel, ids: np.ndarray, state: State) -> tuple[State, np.ndarray]:
    """Read columns of ids, (T + 1, B). Returns the state and ln P of all rows but the first."""
    xp, B = model.xp, ids.shape[1]
    words, log_probs = xp.asarray(ids), xp.empty((len(ids) - 1, B), np.float32)
    stretch = 1 if model.stepwise else max(1, most_rows(model) // B)
    for i in range(0, len(log_probs), stretch):
        x, t = words[:-1][i : i + stretch], words[1:][i : i + stretch]
        state, found = predict(model, x, state, xp.arange(t.size), t.ravel())
        log_probs[i : i + stretch] = found.reshape(t.shape)
    return state, to_cpu(log_probs)


def predict(
    model: LanguageModel, x: Array, state: State, rows: Array, t: Array
) -> tuple[State, Array]:
    """Read x, (T, B), and give ln P(t[n]) in row rows[n] of its T * B predictions."""
    with chainer.no_backprop_mode(), precision(model.xp, model.mixed):
        if model.stepwise:  # T is 1
            state, y = model.forward_one_step(x[0], None, state, train=False)
            return state, F.log_softmax(y).array[rows, t]
        state, y = model.forward_window(x, None, state, train=False)
        return state, softmax_in_place(y.array.reshape(x.size, -1), rows, t)


def most_rows(model: LanguageModel) -> int:
    """How many predictions to make at a time."""
    return max(1, MOST_FLOATS // max(len(model.vocab), 16 * model.n_units))
