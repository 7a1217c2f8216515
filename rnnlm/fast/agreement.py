"""Check forward_window against forward_one_step, which a reader may have edited."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rnnlm.compat import Array, F, State, Variable, chainer, to_cpu

TOLERANCE = 1e-4  # of an array's largest value; float32 rounding gives about 1e-6


def disagreement(model: chainer.Chain) -> str:
    """How the two forms differ on a tiny model of this kind, on this device; "" if they agree."""
    tiny = type(model)(7, 5, model.dropout, model.tied)
    tiny.to_device(model.device)

    def probe(stepwise: bool) -> dict[str, np.ndarray]:
        huge = observe(tiny, stepwise, state_limit=1e3)  # shows an edit such as clipping the cells
        states = {f"large {name}": array for name, array in huge.items() if name[:5] == "state"}
        return observe(tiny, stepwise) | states

    try:
        by_step, by_window = probe(stepwise=True), probe(stepwise=False)
    except Exception as error:  # an edit does not suit the tiny model, or a kernel does not compile
        return f"cannot be compared with forward_one_step ({type(error).__name__})"
    for name, expected in by_step.items():
        actual = by_window.get(name, np.empty(0))
        limit = TOLERANCE * np.abs(expected).max()
        if actual.shape != expected.shape or not np.abs(actual - expected).max() <= limit:
            return f"differs from forward_one_step in {name}"
    return ""


def observe(
    model: chainer.Chain,
    stepwise: bool,
    T: int = 4,
    B: int = 3,
    limit: float = 1.5,
    state_limit: float = 3,
) -> dict[str, np.ndarray]:
    """Overwrite the weights at random, run a window from a random state, and return all results.

    The weights are large, within `limit`, so that every term of the model matters.
    """
    random = np.random.RandomState(0)

    def fill(variables: list[Variable], scale: float) -> None:
        for variable in variables:
            variable.array[...] = model.xp.asarray(random.uniform(-scale, scale, variable.shape))

    before = model.make_initial_state(B)
    params = sorted(model.namedparams())
    fill([param for _, param in params], limit)
    fill(list(before.values()), state_limit)
    ids = model.xp.asarray(random.randint(len(model.ends[0].W), size=(T + 1, B), dtype=np.int32))

    def forward(t: Array | None, train: bool) -> tuple[State, Variable]:
        if not stepwise:
            return model.forward_window(ids[:-1], t, dict(before), train)
        state, outputs = dict(before), []
        for i in range(T):
            state, output = model.forward_one_step(ids[i], t if t is None else t[i], state, train)
            outputs.append(output)
        return state, F.stack(outputs) if t is None else sum(outputs)

    with dropout_from_host(model.xp), _seeded(), chainer.force_backprop_mode():
        state, loss = forward(ids[1:], train=True)
        model.cleargrads()
        loss.backward()
        _, y = forward(None, train=False)
    results = {"the loss": loss.array, "y": y.array}
    results |= {f"state {name}": variable.array for name, variable in state.items()}
    results |= {f"the gradient of {name}": variable.grad for name, variable in before.items()}
    results |= {f"the gradient of {name[1:]}": param.grad for name, param in params}
    return {name: to_cpu(array) for name, array in results.items() if array is not None}


@contextlib.contextmanager
def dropout_from_host(xp: Any) -> Iterator[None]:
    """Have a GPU take NumPy's random numbers: its own depend on how many are drawn at once."""
    own, host = xp.random.rand, np.random.rand
    xp.random.rand = lambda *shape, dtype=float: xp.asarray(host(*shape), dtype)
    try:
        yield
    finally:
        xp.random.rand = own


@contextlib.contextmanager
def _seeded() -> Iterator[None]:
    saved = np.random.get_state()
    np.random.seed(0)
    try:
        yield
    finally:
        np.random.set_state(saved)
