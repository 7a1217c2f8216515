"""Muon's two rules, against the SVD and against Chainer's Adam."""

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


def test_the_adam_rule_is_chainers(monkeypatch):
    monkeypatch.setattr(muon, "WARM_UP", 1)
    ours, stock = (chainer.Parameter(np.ones((5, 3), np.float32)) for _ in range(2))
    ours.update_rule = muon.AdamRule()
    ours.update_rule.hyperparam.lr, ours.update_rule.hyperparam.weight_decay = 1, 0.02
    stock.update_rule = chainer.optimizers.adam.AdamRule(
        alpha=muon.ADAM_STEP, beta2=0.99, eps=1e-7, weight_decay_rate=0.01
    )
    for grad in np.random.default_rng(0).normal(size=(9, 5, 3)).astype(np.float32):
        for param in (ours, stock):
            param.grad = grad
            param.update()
    np.testing.assert_allclose(ours.array, stock.array, rtol=1e-5)
