"""Choose between forward_window and forward_one_step, which a reader may have edited.

The two are compared in loss, scores, state and every gradient, on throwaway models of 5 units with
the real vocabulary. Every word is read; <eos>, <unk> and a sample of others are also predicted.
This cannot see an edit that changes no number, or that acts only at the real sizes, after more than
5 steps, on one other target, or on certain pairs of words. For those, put `stepwise = True` in the
network's class.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ptb_data import say
from rnnlm.compat import Variable, chainer, to_cpu
from rnnlm.fast.products import tf32
from rnnlm.model import LanguageModel

TOLERANCE = 1e-4  # of an array's largest value; float32 rounding gives about 1e-6
UNITS, FEW_WORDS = 5, 7
_lock = threading.Lock()


def choose_stride(model: LanguageModel, stepwise: bool = False, train: bool = False) -> None:
    """Set model.stepwise, once: true if asked for, or if forward_window gives other numbers."""
    with _lock:
        if stepwise:
            model.stepwise = True
        elif model.stepwise is None:
            reason = disagreement(model, train)
            model.stepwise = bool(reason)
            if reason:
                say(f"note: forward_window {reason}; going step by step")
        if model.stepwise and model.mixed and model.xp is np:
            say("note: going step by step is always in float32, so --mixed is ignored")
            model.mixed = False


def disagreement(model: LanguageModel, train: bool = True) -> str:
    """How the two forms differ for this kind of model on its device; "" if they agree.

    Only with `train` is dropout on, and np.random used.
    """
    if not hasattr(model, "forward_window"):
        return "is not defined"
    try:
        with _seeded(train):  # a reader's link may draw its first weights
            probes = _probes(model)
        for tiny, ids, state_limit, compared in probes:
            by_step, by_window = (
                observe(tiny, stepwise, ids, 1.5, state_limit, train) for stepwise in (True, False)
            )
            for name, expected in by_step.items():
                if name.startswith(compared) and not _close(by_window.get(name), expected):
                    return f"differs from forward_one_step in {name}"
    except Exception as error:  # an edit does not suit a tiny model, or a kernel does not compile
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        return f"cannot be compared with forward_one_step ({cause})"
    return ""


def _probes(model: LanguageModel) -> list[tuple[LanguageModel, np.ndarray, float, str]]:
    """Each is a model, the ids that it reads, the size of its first state, and what to compare."""
    vocab, K = model.vocab, len(model.vocab)
    network: Any = type(model)
    whole, narrow = (
        network(K, UNITS, model.dropout, tied, 0).complete(model.recipe, vocab)
        for tied in (model.tied, False)
    )
    sample = np.random.RandomState(0).randint(K, size=(6, 3), dtype=np.int32)
    sample[1], sample[3] = vocab.eos, vocab.unk

    # Scores for every word after every word would take K * K, so this model predicts only a few.
    for param in narrow.ends[1].params():
        param.array = param.array[:FEW_WORDS]
    every_word = np.arange(K, dtype=np.int32) % np.array([[K], [FEW_WORDS]], np.int32)  # one step
    for tiny in (whole, narrow):
        tiny.to_device(model.device)
    # The huge state shows an edit such as clipping the cells.
    return [(whole, sample, 3, ""), (whole, sample, 1e3, "state"), (narrow, every_word, 3, "")]


def _close(actual: np.ndarray | None, expected: np.ndarray) -> bool:
    if actual is None or actual.shape != expected.shape:
        return False
    return bool(np.abs(actual - expected).max() <= TOLERANCE * np.abs(expected).max())


def observe(
    model: LanguageModel,
    stepwise: bool,
    words: np.ndarray,
    limit: float,
    state_limit: float,
    train: bool = True,
) -> dict[str, np.ndarray]:
    """Overwrite the weights at random, read `words`, (T + 1, B), and return all results.

    Weights within a large `limit`, and a random state, make every term of the model matter.
    """
    xp, random = model.xp, np.random.RandomState(0)
    ids, B = xp.asarray(words), words.shape[1]

    def fill(variables: list[Variable], scale: float) -> None:
        for variable in variables:
            variable.array[...] = xp.asarray(random.uniform(-scale, scale, variable.shape))

    before = model.make_initial_state(B)
    params = sorted(model.namedparams())
    fill([param for _, param in params], limit)
    fill(list(before.values()), state_limit)

    with dropout_from_host(xp), tf32(xp, False), _seeded(train), chainer.force_backprop_mode():
        state, loss = model.forward_steps(ids[:-1], ids[1:], dict(before), train, stepwise)
        model.cleargrads()
        loss.backward()
        _, y = model.forward_steps(ids[:-1], None, dict(before), False, stepwise)
    results = {"the loss": loss.array, "y": y.array}
    results |= {f"state {name}": variable.array for name, variable in state.items()}
    results |= {f"the gradient of {name}": variable.grad for name, variable in before.items()}
    results |= {f"the gradient of {name[1:]}": param.grad for name, param in params}
    return {name: to_cpu(array) for name, array in results.items() if array is not None}


@contextlib.contextmanager
def dropout_from_host(xp: Any) -> Iterator[None]:
    """Have a GPU take NumPy's random numbers: its own depend on how many are drawn at once."""
    if xp is np:
        yield
        return
    own, host = xp.random.rand, np.random.rand
    xp.random.rand = lambda *shape, dtype=float: xp.asarray(host(*shape), dtype)
    try:
        yield
    finally:
        xp.random.rand = own


@contextlib.contextmanager
def _seeded(train: bool) -> Iterator[None]:
    """F.dropout can draw only from np.random, whose state is put back afterwards."""
    with contextlib.ExitStack() as restore:
        if train:
            restore.callback(np.random.set_state, np.random.get_state())
            np.random.seed(0)
        yield
