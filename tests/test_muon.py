"""Muon's two rules, against the SVD and against Chainer's RMSprop."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rnnlm import muon
from rnnlm.compat import chainer


@given(st.integers(1, 30), st.integers(0, 99), st.sampled_from([1e-6, 1, 1e4]))
def test_orthogonalize_keeps_the_directions_and_evens_their_sizes(H, seed, scale):
    X = np.random.default_rng(seed).normal(size=(4 * H, H)).astype(np.float32) * scale
    U, _, Vt = np.linalg.svd(X, full_matrices=False)
    sizes = U.T @ muon.orthogonalize(X) @ Vt.T
    assert sizes.diagonal().min() > 0.65 and sizes.diagonal().max() < 1.25
    np.testing.assert_allclose(sizes, np.diag(sizes.diagonal()), atol=1e-3)


def test_a_gradient_of_zero_gives_no_step():
    assert not muon.orthogonalize(np.zeros((8, 2), np.float32)).any()


def test_the_row_rule_is_chainers_rmsprop_on_a_bias_and_pools_each_row(monkeypatch):
    monkeypatch.setattr(muon, "WARM_UP", 1)
    bias, rows, stock = (chainer.Parameter(np.ones(s, np.float32)) for s in (5, (5, 2), 5))
    for param in (bias, rows):
        param.update_rule = muon.RowRule()
        param.update_rule.hyperparam.lr, param.update_rule.hyperparam.weight_decay = 1, 0
    stock.update_rule = chainer.optimizers.rmsprop.RMSpropRule(alpha=0.99, eps=1e-7)
    unequal = np.array([1.4, 0.2], np.float32)  # with a mean square of 1
    for t, grad in enumerate(np.random.default_rng(0).normal(size=(9, 5)).astype(np.float32), 1):
        stock.update_rule.hyperparam.lr = muon.STEP * (1 - 0.99**t) ** 0.5
        bias.grad, rows.grad, stock.grad = grad, grad[:, None] * unequal, grad
        for param in (bias, rows, stock):
            param.update()
    np.testing.assert_allclose(bias.array, stock.array, rtol=1e-5)
    np.testing.assert_allclose(rows.array, 1 + (stock.array - 1)[:, None] * unequal, rtol=1e-5)
