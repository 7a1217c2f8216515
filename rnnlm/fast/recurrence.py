"""A recurrent layer over all T steps of a window, as one node of Chainer's graph."""

import numpy as np

from rnnlm.compat import Array, Variable, chainer
from rnnlm.fast.cells import Cell, squash, squash_backward
from rnnlm.fast.parallel import array_module, count_parts, each_step, in_parts
from rnnlm.fast.products import product, repeated_product

LEAST_ROWS = 8  # for a thread: with fewer it only waits for the weights
THREAD_WORTHY = 2**22  # multiplications per step; below this, threads queue for the interpreter


class Recurrence(chainer.FunctionNode):
    """(x_in, W, b, *state before) -> (h of every step, *state after). A state ends with its h.

    Step t squashes x_in[t] + h W^T + b into gates, and the cell turns those into the next state.
    Rows of a batch never meet, so each thread takes its own rows through the whole window.
    A GPU takes all rows, with one product and one kernel for each step.
    """

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        x_in, self.W, b, *state = inputs  # (T, B, gates * H), (gates * H, H), ..., (B, H) each
        xp, cell = array_module(x_in), self.cell
        T, B, _ = x_in.shape
        self.gates = xp.empty_like(x_in)
        self.states = xp.empty((len(state), T + 1, *state[0].shape), x_in.dtype)
        for k, array in enumerate(state):
            self.states[k, 0] = array
        self.scale = np.empty(b.shape, b.dtype)
        for view, value in zip(cell.apart(self.scale), cell.scales, strict=True):
            view[:] = value
        shift = 1 - self.scale

        worthy = THREAD_WORTHY * (2 if chainer.config.mixed else 1)  # bfloat16 is twice as fast
        self.least = max(LEAST_ROWS, worthy // self.W.size)
        self.rows = -(-B // count_parts(B, self.least))
        times_W = repeated_product(self.W.T, self.rows)

        def run(rows: slice) -> None:
            z = xp.add(x_in[:, rows], b, self.gates[:, rows])
            *c_before, h_before = self.states[:, :-1, rows]  # the simple RNN has no c
            steps = each_step(h_before, *cell.apart(z), *c_before, *self.states[:, 1:, rows])
            if xp is np:
                for t, (h, *arrays) in enumerate(steps):
                    squash(np, z[t], times_W(h, t), self.scale, shift)
                    cell.forward(np, *arrays)
            else:
                W_T, from_h = self.W.T, xp.empty_like(z[0])
                from_h_apart = cell.apart(from_h)
                for h, *arrays in steps:
                    h.dot(W_T, from_h)
                    cell.step_kernel(*from_h_apart, *arrays)

        in_parts(xp, run, B, self.least)
        return self.states[-1, 1:], *self.states[:, T].copy()

    def backward(self, _: object, grads: tuple[Variable | None, ...]) -> list[Variable]:
        xp, cell = array_module(self.gates), self.cell
        T, B, _ = self.gates.shape
        h_before = self.states[-1, :T]
        g_gates, g_state = xp.empty_like(self.gates), xp.zeros_like(self.states[:, 0])
        g_outputs = xp.zeros_like(h_before) if grads[0] is None else grads[0].array
        for k, grad in enumerate(grads[1:]):
            if grad is not None:  # None for an output that nothing used
                g_state[k] = grad.array
        offset = 2 * self.scale - 1
        times_W = repeated_product(self.W, self.rows)

        def run(rows: slice) -> None:
            z, gz = self.gates[::-1, rows], g_gates[::-1, rows]  # the last step first
            c = self.states[:-1, ::-1, rows]
            *gc, gh = g_state[:, rows]
            cell_arrays = *cell.apart(z), *cell.apart(gz), *c[:, 1:], *c[:, :-1]
            steps = each_step(g_outputs[::-1, rows], gz, *cell_arrays)
            for t, (g_output, gz_t, *arrays) in enumerate(steps):
                if xp is np:
                    gh += g_output
                    cell.backward(np, *arrays, *gc, gh)
                    squash_backward(gz_t, z[t], offset)
                    gh[...] = times_W(gz_t, t)
                else:
                    cell.step_backward_kernel(g_output, *arrays, *gc, gh)
                    gz_t.dot(self.W, gh)

        in_parts(xp, run, B, self.least)
        gz = g_gates.reshape(T * B, -1)
        gW = product(gz.T, h_before.reshape(T * B, -1))  # once, not once a step
        return [Variable(grad) for grad in (g_gates, gW, gz.sum(axis=0), *g_state)]
