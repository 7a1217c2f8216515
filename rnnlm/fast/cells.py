"""The arithmetic of one recurrent step and its derivative, in place.

A row of `gates` holds each unit's gates side by side, as F.lstm has them: a i f o a i f o ...
One formula squashes them all, since sigmoid(z) = tanh(z / 2) / 2 + 1 / 2:

    gate = scale * tanh(scale * z) + 1 - scale        scale is 1 for tanh and 1/2 for sigmoid
    d gate / d z = (1 - gate) * (gate + 2 * scale - 1)
"""

from typing import Any

from rnnlm.compat import Array
from rnnlm.fast.parallel import fused


@fused
def squash(xp: Any, gates: Array, from_h: Array, scale: Array, shift: Array) -> None:
    gates += from_h
    gates *= scale
    xp.tanh(gates, gates)
    gates *= scale
    gates += shift


@fused
def squash_backward(xp: Any, g_gates: Array, gates: Array, offset: Array) -> None:
    g_gates *= 1 - gates
    g_gates *= gates + offset


@fused
def lstm(xp: Any, *arrays: Array) -> None:
    a, i, f, o, c_before, c, h = arrays
    xp.add(a * i, f * c_before, c)
    xp.multiply(o, xp.tanh(c), h)


@fused
def lstm_backward(xp: Any, *arrays: Array) -> None:
    """`gc` comes in as the gradient of c from later steps, and leaves as that of c_before."""
    a, i, f, o, c_before, c, ga, gi, gf, go, gc, gh = arrays
    tanh_c = xp.tanh(c)
    xp.multiply(gh, tanh_c, go)
    gc += gh * o * (1 - tanh_c * tanh_c)
    xp.multiply(gc, i, ga)
    xp.multiply(gc, a, gi)
    xp.multiply(gc, c_before, gf)
    gc *= f
