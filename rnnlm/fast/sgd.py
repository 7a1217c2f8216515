"""Chainer's SGD, with its clipping and weight decay done in two passes over memory."""

import functools
from typing import Any

import numpy as np

from rnnlm.compat import Array, chainer
from rnnlm.fast.parallel import in_blocks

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
        weights = [param.array for param in self.target.params()]
        grads = [param.grad for param in self.target.params()]
        if xp is not np:
            _, descend_all = _kernels(xp, len(grads))
            descend_all(rate, keep, *grads, *weights, size=_threads(grads))
            return

        def descend(w: Array, g: Array) -> None:
            if keep != 1:
                w *= keep
            w -= rate * g

        for w, g in zip(weights, grads, strict=True):
            in_blocks(descend, w.reshape(-1), g.reshape(-1))

    def grad_norm(self) -> Array:
        """The L2 norm of all gradients together."""
        xp, grads = self.target.xp, [param.grad for param in self.target.params()]
        if xp is not np:
            add_squares, _ = _kernels(xp, len(grads))
            return xp.sqrt(add_squares(*grads, xp.empty(_threads(grads), grads[0].dtype)).sum())
        squares = (in_blocks(lambda g: g.dot(g), grad.reshape(-1)) for grad in grads)
        return np.sqrt(sum(map(sum, squares)))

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


def _threads(grads: list[Array]) -> int:
    return min(2**18, max(grad.size for grad in grads))  # as many as an H100 runs at once


@functools.cache
def _kernels(cupy: Any, n: int) -> tuple[Any, Any]:
    """The two passes on a GPU, each one launch for all n parameters: # stands for 0 to n - 1."""

    def for_each(text: str, separator: str = "\n") -> str:
        return separator.join(text.replace("#", str(k)) for k in range(n))

    weights, grads = for_each("raw T w#", ", "), for_each("raw T g#", ", ")
    loop = "for (ptrdiff_t j = i; j < g#.size(); j += _ind.size()) "  # thread i of _ind.size()
    add_squares = "total = 0;" + for_each(loop + "total += g#[j] * g#[j];")
    descend = for_each(loop + "w#[j] = keep * w#[j] - rate[0] * g#[j];")
    return (
        cupy.ElementwiseKernel(grads, "T total", add_squares, "add_squares"),
        cupy.ElementwiseKernel(f"raw R rate, T keep, {grads}", weights, descend, "descend"),
    )
