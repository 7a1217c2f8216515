"""Muon (Jordan et al. 2024) for the recurrent layers' matrices, and RMSprop for all other weights.

Both take steps of a set size whatever the size of the gradient. So one rate suits any text and any
number of units, and a model needs a few epochs where SGD needs dozens.
"""

import functools
import math
from typing import Self

from rnnlm.compat import Array, Variable, chainer
from rnnlm.fast.parallel import array_module, blas_on_one_thread, in_blocks, in_parts
from rnnlm.fast.products import tf32

STEP = 0.03  # at a rate of 1
WARM_UP = 30  # updates over which the rate rises from 0
# s -> a s + b s^3 + c s^5 for each (a, b, c) in turn takes 0.003 ... 1 into 0.77 ... 1.23.
# Each is the best fit on the range that the last one left (Amsel et al. 2025).
POLYNOMIALS = [
    (7.299, -20.171, 14.454),
    (4.098, -3.568, 0.806),
    (3.754, -3.151, 0.703),
    (2.533, -1.846, 0.427),
]


class Muon(chainer.optimizer.GradientMethod):
    lr = chainer.optimizer.HyperparameterProxy("lr")

    def __init__(self, lr: float) -> None:
        super().__init__()
        self.hyperparam.lr = lr

    def create_update_rule(self) -> chainer.UpdateRule:
        return RowRule(self.hyperparam)

    def setup(self, model: chainer.Link) -> Self:
        super().setup(model)
        self.hyperparam.weight_decay = model.recipe.weight_decay
        row_per_word = {id(link.W) for link in model.ends}
        self.matrices = [W for W in model.params() if W.ndim == 2 and id(W) not in row_per_word]
        for W in self.matrices:
            W.update_rule = MuonRule(self.hyperparam)
        return self

    def update(self) -> None:
        """As any of Chainer's optimizers updates, but each thread takes whole matrices."""
        xp, matrices = self.target.xp, self.matrices
        with blas_on_one_thread(), tf32(xp, False):  # orthogonalize would magnify TF32's rounding
            self.reallocate_cleared_grads()
            self.call_hooks("pre")
            self.t += 1
            in_parts(xp, lambda part: [W.update() for W in matrices[part]], len(matrices), 1)
            for param in self.target.params():
                if not isinstance(param.update_rule, MuonRule):
                    param.update()
            self.call_hooks("post")


def rate_and_decay(rule: chainer.UpdateRule) -> tuple[float, float]:
    """Decay grows with the rate only up to 1: beyond, it would hide a rate that is far too high."""
    rate = rule.hyperparam.lr * min(1, rule.t / WARM_UP)
    return rate, min(rate, 1) * rule.hyperparam.weight_decay


class MuonRule(chainer.UpdateRule):
    def init_state(self, param: Variable) -> None:
        self.state["momentum"] = param.xp.zeros_like(param.array)

    def update_core(self, param: Variable) -> None:
        rate, decay = rate_and_decay(self)
        momentum = self.state["momentum"]
        momentum += param.grad
        momentum *= 0.9
        step = rate * STEP * math.sqrt(max(1, param.shape[0] / param.shape[1]))
        param.array *= 1 - decay
        param.array -= orthogonalize(param.grad + momentum, step)  # Nesterov's look ahead


def orthogonalize(X: Array, size: float = 1) -> Array:
    """X with all singular values near `size`, so that weak directions are learnt as fast as strong.

    X P, where P = a + b A + c A^2 and A = X^T X, applies a polynomial to each singular value. A is
    the smaller matrix, so the steps are taken on it, and X meets only the product of all P.
    """
    xp = array_module(X)
    A = X.T @ X
    top = xp.sqrt((A * A).sum()) + 1e-20  # at least the largest singular value, squared
    A /= top
    identity = xp.eye(len(A), dtype=A.dtype)
    factors: list[Array] = []
    for a, b, c in POLYNOMIALS:
        if factors:
            A = factors[-1] @ A @ factors[-1]
        factors.append(a * identity + b * A + c * (A.T @ A))
    return X @ (functools.reduce(xp.matmul, factors) * (size / xp.sqrt(top)))


class RowRule(chainer.UpdateRule):
    """RMSprop with one running mean square a row: for each word, or each number of a bias."""

    def init_state(self, param: Variable) -> None:
        self.state["row_square"] = param.xp.zeros(len(param), param.dtype)

    def update_core(self, param: Variable) -> None:
        rate, decay = rate_and_decay(self)
        xp, step = param.xp, rate * STEP * math.sqrt(1 - 0.99**self.t)  # the mean starts at 0

        def descend(weights: Array, grad: Array, square: Array) -> None:
            square += 0.01 * ((grad * grad).mean(axis=1) - square)
            if param.ndim == 2:
                weights *= 1 - decay
            weights -= grad * (step / (xp.sqrt(square) + 1e-7))[:, None]

        weights, grad = (array.reshape(len(param), -1) for array in (param.array, param.grad))
        in_blocks(descend, weights, grad, self.state["row_square"])
