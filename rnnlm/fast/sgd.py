"""Chainer's SGD, with its clipping and weight decay done in two passes over memory."""

from typing import Any

from rnnlm.compat import Array, chainer
from rnnlm.fast.parallel import fused, in_blocks

Clipping, Decay = chainer.optimizer_hooks.GradientClipping, chainer.optimizer_hooks.WeightDecay


class SGD(chainer.optimizers.SGD):
    """The same updates as chainer.optimizers.SGD, which takes over if there is any other hook."""

    def update(self, *args: Any, **kwargs: Any) -> None:
        hooks = list(self._hookable._pre_update_hooks.values())
        if args or kwargs or not self._is_plain(hooks):
            return super().update(*args, **kwargs)
        self.reallocate_cleared_grads()
        self.t += 1
        xp, max_norm = self.target.xp, hooks[0].threshold
        rate = self.lr * max_norm / xp.maximum(self.grad_norm(), max_norm)  # no `if`: a GPU waits
        keep = 1 - self.lr * sum(hook.rate for hook in hooks[1:])
        for weights, grad in self._flat_params():
            if keep == 1:
                in_blocks(lambda w, g: _descend(w, g, rate), weights, grad)
            else:
                in_blocks(lambda w, g: _decay_and_descend(w, g, rate, keep), weights, grad)

    def grad_norm(self) -> Array:
        """The L2 norm of all gradients together."""
        squares = (in_blocks(lambda g: g.dot(g), grad) for _, grad in self._flat_params())
        return self.target.xp.sqrt(sum(map(sum, squares)))

    def _is_plain(self, hooks: list[Any]) -> bool:
        """Whether clipping and decay are all: no parameter is frozen or has settings of its own."""
        rules = [param.update_rule for param in self.target.params()]
        others = [self._hookable._post_update_hooks]
        for rule in rules:
            others += [rule._hookable._pre_update_hooks, rule._hookable._post_update_hooks]
        return (
            [type(hook) for hook in hooks] in ([Clipping], [Clipping, Decay])
            and not any(others)
            and all(rule.enabled and rule.hyperparam.lr == self.lr for rule in rules)
        )

    def _flat_params(self) -> list[tuple[Array, Array]]:
        return [(param.array.reshape(-1), param.grad.reshape(-1)) for param in self.target.params()]


@fused
def _descend(xp: Any, weights: Array, grad: Array, rate: Array) -> None:
    weights -= rate * grad


@fused
def _decay_and_descend(xp: Any, weights: Array, grad: Array, rate: Array, keep: float) -> None:
    weights *= keep
    weights -= rate * grad
