"""Muon (Jordan et al. 2024) for the recurrent layers' matrices, and Adam for all other weights.

Both take steps of a set size whatever the size of the gradient. So one rate suits any text and any
number of units, and a model needs a few epochs where SGD needs dozens.
"""

import math
from typing import Any

from rnnlm.compat import Array, Variable, chainer
from rnnlm.fast.parallel import array_module, fused, in_blocks
from rnnlm.fast.products import product

MUON_STEP, ADAM_STEP = 0.03, 0.015  # at a rate of 1
WARM_UP = 30  # updates over which the rate rises from 0


class Muon(chainer.optimizer.GradientMethod):
    lr = chainer.optimizer.HyperparameterProxy("lr")

    def __init__(self, lr: float) -> None:
        super().__init__()
        self.hyperparam.lr = lr

    def create_update_rule(self) -> chainer.UpdateRule:
        return AdamRule(self.hyperparam)

    def setup(self, model: chainer.Link) -> "Muon":
        super().setup(model)
        self.hyperparam.weight_decay = model.recipe.weight_decay
        row_per_word = {id(link.W) for link in model.ends}
        for param in model.params():
            if param.ndim == 2 and id(param) not in row_per_word:
                param.update_rule = MuonRule(self.hyperparam)
        return self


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
        momentum *= 0.9
        momentum += param.grad
        direction = orthogonalize(param.grad + 0.9 * momentum)  # Nesterov's look ahead
        direction *= rate * MUON_STEP * math.sqrt(max(1, param.shape[0] / param.shape[1]))
        param.array *= 1 - decay
        param.array -= direction


def orthogonalize(X: Array) -> Array:
    """X with every singular value near 1, so that weak directions are learnt as fast as strong.

    A Newton-Schulz step is X <- X P, where P is a polynomial in A = X^T X. A is the smaller matrix,
    so the steps are taken on it, and X meets only the product of all five P.
    """
    xp = array_module(X)
    A = product(X.T, X)
    size = xp.sqrt((A * A).sum()) + 1e-20  # at least the largest singular value, squared
    A /= size
    identity = xp.eye(len(A), dtype=A.dtype)
    total = identity / xp.sqrt(size)
    for _ in range(5):
        P = 3.4445 * identity - 4.775 * A + 2.0315 * product(A, A)
        total, A = product(total, P), product(product(P, A), P)
    return product(X, total)


class AdamRule(chainer.UpdateRule):
    def init_state(self, param: Variable) -> None:
        for name in ("mean", "square"):
            self.state[name] = param.xp.zeros_like(param.array)

    def update_core(self, param: Variable) -> None:
        rate, decay = rate_and_decay(self)
        step = rate * ADAM_STEP * math.sqrt(1 - 0.99**self.t) / (1 - 0.9**self.t)
        keep = 1 - decay / 2 if param.ndim == 2 else 1
        scalars = param.dtype.type(step), param.dtype.type(keep)
        arrays = param.array, param.grad, self.state["mean"], self.state["square"]
        in_blocks(lambda *blocks: _adam(*blocks, *scalars), *arrays)


@fused
def _adam(xp: Any, *arguments: Array) -> None:
    weights, grad, mean, square, step, keep = arguments
    mean += 0.1 * (grad - mean)
    square += 0.01 * (grad * grad - square)
    weights *= keep
    weights -= step * mean / (xp.sqrt(square) + 1e-7)
