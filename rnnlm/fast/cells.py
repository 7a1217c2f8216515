"""The arithmetic of one recurrent step and its derivative, in place, for NumPy and for CuPy.

A row of `gates` holds each unit's gates side by side, as F.lstm has them: a i f o a i f o ...
One formula squashes them all, since sigmoid(z) = tanh(z / 2) / 2 + 1 / 2:

    gate = scale * tanh(scale * z) + shift        scale is 1 for tanh and 1/2 for sigmoid
    d gate / d z = (1 - gate) * (gate + offset)   shift = 1 - scale, offset = 2 * scale - 1
"""

from collections.abc import Callable
from typing import Any

from rnnlm.compat import Array
from rnnlm.fast.parallel import fused


def squash(xp: Any, gates: Array, from_h: Array, scale: Array, shift: Array) -> None:
    gates += from_h
    gates *= scale
    xp.tanh(gates, gates)
    gates *= scale
    gates += shift


def squash_backward(g_gates: Array, gates: Array, offset: Array) -> None:
    g_gates *= 1 - gates
    g_gates *= gates + offset


def lstm(xp: Any, *arrays: Array) -> None:
    a, i, f, o, c_before, c, h = arrays
    xp.add(a * i, f * c_before, c)
    xp.multiply(o, xp.tanh(c), h)


def lstm_backward(xp: Any, *arrays: Array) -> None:
    """`gc` comes in as the gradient of c from later steps, and leaves as that of c_before."""
    a, i, f, o, ga, gi, gf, go, c_before, c, gc, gh = arrays
    tanh_c = xp.tanh(c)
    xp.multiply(gh, tanh_c, go)
    gc += gh * o * (1 - tanh_c * tanh_c)
    xp.multiply(gc, i, ga)
    xp.multiply(gc, a, gi)
    xp.multiply(gc, c_before, gf)
    gc *= f


def sigmoid(xp: Any, gate: Array, s: Array) -> None:
    """The simple RNN: a unit has one gate, and that gate is its state."""
    s[...] = gate


def sigmoid_backward(xp: Any, gate: Array, g_gate: Array, gs: Array) -> None:
    g_gate[...] = gs


class Cell:
    """A kind of unit: the scales of its gates, and what it does with them once they are squashed.

    NumPy is fastest when it squashes whole rows. On a GPU a thread takes one unit through the
    whole step, gate by gate, so that a step is one kernel.
    """

    def __init__(self, scales: list[float], forward: Callable, backward: Callable) -> None:
        self.scales, self.forward, self.backward = scales, forward, backward
        self.step_kernel, self.step_backward_kernel = fused(self.step), fused(self.step_backward)

    def apart(self, gates: Array) -> list[Array]:
        """(..., gates * H) -> a view for each gate, (..., H)."""
        return [gates[..., k :: len(self.scales)] for k in range(len(self.scales))]

    def step(self, xp: Any, *arrays: Array) -> None:
        """Takes each gate's share of h W^T, then the arrays of `forward`."""
        n = len(self.scales)
        for from_h, gate, scale in zip(arrays[:n], arrays[n : 2 * n], self.scales, strict=True):
            squash(xp, gate, from_h, scale, 1 - scale)
        self.forward(xp, *arrays[n:])

    def step_backward(self, xp: Any, g_output: Array, *arrays: Array) -> None:
        """Takes the gradient of h from the layer above, then the arrays of `backward`."""
        n, gh = len(self.scales), arrays[-1]
        gh += g_output
        self.backward(xp, *arrays)
        for gate, g_gate, scale in zip(arrays[:n], arrays[n : 2 * n], self.scales, strict=True):
            squash_backward(g_gate, gate, 2 * scale - 1)


LSTM = Cell([1, 0.5, 0.5, 0.5], lstm, lstm_backward)
SIGMOID = Cell([0.5], sigmoid, sigmoid_backward)
