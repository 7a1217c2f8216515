"""The fast forms against stock Chainer."""

import sys
import types

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import net
from rnnlm import device
from rnnlm.compat import Variable, chainer, to_cpu
from rnnlm.fast import cells, parallel, products, recurrence, window
from rnnlm.fast.agreement import observe
from rnnlm.fast.recurrence import Recurrence
from rnnlm.fast.sgd import SGD

sizes = st.integers(1, 9)


def words(V, T=4, B=3):
    return np.random.RandomState(0).randint(V, size=(T + 1, B), dtype=np.int32)


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        limit = 2e-5 * np.abs(array).max() + 1e-6
        assert_allclose(actual[name], array, rtol=0, atol=limit, err_msg=name)


@pytest.mark.parametrize("network", [net.RNNLM, net.SimpleRNN])
@given(
    V=sizes, H=sizes, T=sizes, B=sizes, dropout=st.sampled_from([0.3, 0.5, 0]), tied=st.booleans()
)
@example(V=1, H=1, T=1, B=1, dropout=0.5, tied=False)
@example(V=1500, H=390, T=3, B=21, dropout=0.5, tied=False)  # threads, blocks and panels
@example(V=9, H=130, T=2, B=250, dropout=0.5, tied=True)  # too many rows for wide panels
def test_window_equals_steps(network, gpu, V, H, T, B, dropout, tied):
    model = network(V, H, dropout, tied)
    shape = {"words": words(V, T, B), "limit": H**-0.5, "state_limit": 1}
    expected = observe(model, stepwise=True, **shape)
    assert sum(name.startswith("the gradient") for name in expected) > len(list(model.params()))
    model.to_device(device.select(gpu))
    assert_close(observe(model, stepwise=False, **shape), expected)
    if gpu >= 0:
        assert_close(observe(model, stepwise=True, **shape), expected)


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_any_number_of_threads_gives_the_same(threads, monkeypatch):
    monkeypatch.setattr(parallel, "N_THREADS", threads)
    monkeypatch.setattr(parallel, "CACHE_FLOATS", 50)
    monkeypatch.setattr(products, "THREAD_WORTHY", 1)
    monkeypatch.setattr(products, "CACHE_BYTES", 1)
    monkeypatch.setattr(recurrence, "THREAD_WORTHY", 1)
    model = net.RNNLM(31, 70)
    shape = {"words": words(31, B=59), "limit": 0.2, "state_limit": 1}
    assert_close(observe(model, False, **shape), observe(model, True, **shape))


@pytest.fixture
def gradient_check(monkeypatch):
    monkeypatch.setitem(sys.modules, "pkg_resources", types.ModuleType("pkg_resources"))
    from chainer import gradient_check

    return gradient_check


TARGETS = np.array([[0, 4], [2, 2], [1, 3]], np.int32)
FUNCTIONS = {  # and the shapes of their inputs
    "linear": (window.Linear, [(3, 2, 4), (5, 4), (5,)]),
    "loss": (lambda: window.OutputLoss(TARGETS), [(3, 2, 4), (5, 4), (5,)]),
    "lstm": (lambda: Recurrence(cells.LSTM), [(3, 2, 12), (12, 3), (12,), (2, 3), (2, 3)]),
    "rnn": (lambda: Recurrence(cells.SIGMOID), [(3, 2, 4), (4, 4), (4,), (2, 4)]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_match_finite_differences(name, gradient_check):
    node, shapes = FUNCTIONS[name]
    np.random.seed(0)
    inputs = [np.random.normal(size=shape) for shape in shapes]
    grads = [np.random.normal(size=y.shape) for y in node().apply(inputs)]
    gradient_check.check_backward(
        lambda *xs: node().apply(xs), inputs, grads, eps=1e-6, atol=1e-7, rtol=1e-6
    )


@given(
    max_norm=st.sampled_from([0.5, 1e4]),
    decay=st.sampled_from([0, 0.1]),
    tied=st.booleans(),
    lr=st.sampled_from([0.7, np.float64(0.7)]),  # a reader's schedule may use NumPy
)
def test_update_equals_chainers(gpu, max_norm, decay, tied, lr):
    ours, stock = (net.RNNLM(3000, 90, tied=tied) for _ in range(2))
    for model in (ours, stock):
        observe(model, False, words(3000), limit=0.2, state_limit=3)  # leaves weights and gradients
    assert ("/l3/W" in dict(ours.namedparams())) != tied
    sgd = SGD(lr).setup(ours.to_device(device.select(gpu)))
    assert 0.5 < sgd.grad_norm() < 1e4
    for optimizer in (sgd, chainer.optimizers.SGD(0.7).setup(stock)):
        optimizer.add_hook(chainer.optimizer_hooks.GradientClipping(max_norm))
        optimizer.add_hook(chainer.optimizer_hooks.WeightDecay(decay))
        optimizer.update()
    ours.to_device("@numpy")
    for mine, theirs in zip(ours.params(), stock.params(), strict=True):
        assert_allclose(mine.array, theirs.array, rtol=0, atol=1e-6)  # float32 sums in the norm


def test_dropout_has_its_rate_and_scale(gpu):
    xp = device.select(gpu).xp
    xp.random.seed(0)
    ones = Variable(xp.ones((10, 20, 500), np.float32))
    first, second = (drop(ones).array for drop in window.dropouts(2, 0.2, ones))
    assert np.unique(to_cpu(first)).tolist() == [0, 1.25]
    assert float((first == 0).mean()) == pytest.approx(0.2, abs=0.01)
    assert float((first * second).mean()) == pytest.approx(1, abs=0.01)  # independent


@given(st.integers(1, 60), sizes, st.integers(1, 700))
def test_few_rows_times_a_transposed_matrix(rows, depth, width):
    random = np.random.default_rng(width)
    x, W, b = (random.standard_normal(s) for s in [(rows, depth), (width, depth), width])
    assert_allclose(products.product(x, W.T, b), x @ W.T + b, atol=1e-12)
