"""Chainer's SGD with GradientClipping and WeightDecay, in two passes over memory."""

from typing import Any

from rnnlm.compat import Array, chainer
from rnnlm.fast.parallel import fused, in_blocks


class SGD:
    def __init__(self, model: chainer.Link, weight_decay: float = 0.0) -> None:
        self.model = model
        self.weight_decay = weight_decay
        self.shrink: Array = 1.0

    def clip_grads(self, max_norm: float) -> Array:
        """Have the next update scale the gradients down to `max_norm`. Returns their L2 norm."""
        xp = self.model.xp
        squares = (in_blocks(lambda g: g.dot(g), grad) for _, grad in self._flat_params())
        norm = xp.sqrt(sum(map(sum, squares)))
        self.shrink = max_norm / xp.maximum(norm, max_norm)  # no `if`: a GPU would have to wait
        return norm

    def update(self, lr: float) -> None:
        rate, keep = lr * self.shrink, 1 - lr * self.weight_decay
        for weights, grad in self._flat_params():
            if self.weight_decay:
                in_blocks(lambda w, g: _decay_and_descend(w, g, rate, keep), weights, grad)
            else:
                in_blocks(lambda w, g: _descend(w, g, rate), weights, grad)

    def _flat_params(self) -> list[tuple[Array, Array]]:
        used = (param for param in self.model.params() if param.grad is not None)
        return [(param.array.reshape(-1), param.grad.reshape(-1)) for param in used]


@fused
def _descend(xp: Any, weights: Array, grad: Array, rate: Array) -> None:
    weights -= rate * grad


@fused
def _decay_and_descend(xp: Any, weights: Array, grad: Array, rate: Array, keep: float) -> None:
    weights *= keep
    weights -= rate * grad
