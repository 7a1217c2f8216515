"""What forward_window is written in: Chainer's functions for T steps at once.

T is the steps of a window, B the batch size, H the units and K the size of the vocabulary.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rnnlm.compat import Array, F, L, Variable, chainer
from rnnlm.fast import cells
from rnnlm.fast.parallel import array_module, fused, in_blocks
from rnnlm.fast.products import product
from rnnlm.fast.recurrence import Recurrence


def dropouts(sites: int, ratio: float, like: Variable) -> list[Callable[[Variable], Variable]]:
    """A dropout function per site for arrays shaped `like`, (T, B, H).

    The random numbers are drawn in the order in which T single steps would draw them, except
    under --mixed, which has no single steps to agree with.
    """
    if ratio == 0:
        return [lambda h: h] * sites
    T, B, H = like.shape
    xp = array_module(like.array)
    if chainer.config.mixed:
        masks = quick_mask(xp, (T, sites, B, H), ratio)
    else:
        precision = {} if xp is np else {"dtype": np.float32}  # as in F.dropout
        kept = xp.random.rand(T, sites, B, H, **precision) >= ratio
        masks = like.dtype.type(1 / (1 - ratio)) * kept
    return [functools.partial(Variable.__mul__, rhs=masks[:, k]) for k in range(sites)]


def quick_mask(xp: Any, shape: tuple[int, ...], ratio: float) -> Array:
    """A dropout mask from 16 random bits a number, where F.dropout takes 64."""
    size = math.prod(shape)
    bits = np.random.SFC64(np.random.randint(2**31)).random_raw(size // 4 + 1)
    kept = xp.asarray(bits.view(np.uint16)[:size].reshape(shape)) >= int(ratio * 2**16)
    return kept * np.float32(1 / (1 - ratio))


def lookup(W: Variable, ids: Array) -> Variable:
    """F.embed_id(ids, W), without a second array of W's size for the gradient of a tied W."""
    return Lookup(ids).apply((W,))[0] if W.xp is np else F.embed_id(ids, W)


def linear(link: L.Linear, x: Variable) -> Variable:
    return Linear().apply((x, link.W, _bias(link)))[0]


def lstm(x_in: Variable, link: L.Linear, c: Variable, h: Variable) -> tuple[Variable, ...]:
    """c, h = F.lstm(c, x_in[t] + link(h)) for each t. Returns every h, then the last c and h."""
    return Recurrence(cells.LSTM).apply((x_in, link.W, _bias(link), c, h))


def sigmoid_rnn(x_in: Variable, link: L.Linear, s: Variable) -> tuple[Variable, ...]:
    """s = F.sigmoid(x_in[t] + link(s)) for each t. Returns every s, then the last."""
    return Recurrence(cells.SIGMOID).apply((x_in, link.W, _bias(link), s))


def output(link: L.Linear, h: Variable, t: Array | None) -> Variable:
    """The sum over steps of F.softmax_cross_entropy(link(h), t), or link(h) if `t` is None."""
    if t is None:
        return linear(link, h)
    W, b = link.W, _bias(link)
    if sample := getattr(link, "sample", None):  # see rnnlm/noise.py
        words, offsets = sample
        W, b, t = lookup(W, words), b[words] + offsets, words.searchsorted(t)
    return OutputLoss(t).apply((h, W, b))[0]


def _bias(link: L.Linear) -> Variable | Array:
    return link.xp.zeros(len(link.W), link.W.dtype) if link.b is None else link.b


class Lookup(chainer.FunctionNode):
    """W -> W[ids]. The gradient is added to the rows of the one that W has so far."""

    def __init__(self, ids: np.ndarray) -> None:
        self.ids = ids

    def forward(self, inputs: tuple[Array]) -> tuple[Array]:
        return (inputs[0][self.ids],)

    def backward_accumulate(self, _: object, grads: tuple, so_far: tuple) -> tuple[Variable]:
        W, rows = self.inputs[0], grads[0].array.reshape(self.ids.size, -1)
        gW = np.zeros(W.shape, W.dtype) if so_far[0] is None else so_far[0].array
        for word, row in zip(self.ids.ravel().tolist(), rows, strict=True):
            gW[word] += row
        return (Variable(gW),)


class Linear(chainer.FunctionNode):
    """(x, W, b) -> x W^T + b, one product for the T * B rows of x."""

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array]:
        x, self.W, b = inputs
        self.x = x.reshape(-1, x.shape[-1])
        return (product(self.x, self.W.T, b).reshape(*x.shape[:-1], -1),)

    def backward(self, _: object, grads: tuple[Variable]) -> list[Variable]:
        gy = grads[0].array.reshape(len(self.x), -1)
        gx = product(gy, self.W).reshape(self.inputs[0].shape)
        return [Variable(gx), Variable(product(gy.T, self.x)), Variable(gy.sum(axis=0))]


class OutputLoss(Linear):
    """(h, W, b) -> loss. One (T * B, K) array serves as y, as softmax(y) and as y's gradient."""

    def __init__(self, t: Array) -> None:
        self.t = t  # (T, B)

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array]:
        xp, t = array_module(self.t), self.t.ravel()
        self.gy = super().forward(inputs)[0].reshape(len(t), -1)
        rows = xp.arange(len(t))
        log_probs = softmax_in_place(self.gy, rows, t)
        targets = rows * len(self.W) + t  # one index takes a GPU fewer kernels than two
        self.gy.ravel()[targets] -= 1  # d loss / d y = softmax(y) - one-hot(t)
        return (xp.asarray(log_probs.sum() / -self.t.shape[1]),)

    def backward(self, _: object, grads: tuple[Variable]) -> list[Variable]:
        """Linear's gradients for `weight * gy`, without a pass over gy to scale it."""
        gy, weight = self.gy, grads[0].array / self.t.shape[1]
        weights = array_module(gy).full((1, len(gy)), weight, gy.dtype)
        gx = (weight * product(gy, self.W)).reshape(self.inputs[0].shape)
        gW, gb = product(gy.T, weight * self.x), product(weights, gy)[0]
        return [Variable(gx), Variable(gW), Variable(gb)]


def softmax_in_place(y: Array, rows: Array, t: Array) -> Array:
    """Turn each row of y, (N, K), into probabilities. Returns the logarithms of y[rows, t]."""
    xp = array_module(y)

    def normalize(block: Array, log_total: Array) -> None:
        top = block.max(axis=1, keepdims=True)
        _exp_below(block, top)
        total = block.sum(axis=1, keepdims=True)
        block *= 1 / total
        xp.add(top, xp.log(total), log_total)

    scores, log_totals = y[rows, t], xp.empty((len(y), 1), y.dtype)
    in_blocks(normalize, y, log_totals)
    return scores - log_totals.take(rows)


@fused
def _exp_below(xp: Any, y: Array, top: Array) -> None:
    y -= top  # so that exp cannot overflow
    xp.exp(y, y)
