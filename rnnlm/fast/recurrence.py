"""A recurrent layer over all T steps of a window, as one node of Chainer's graph."""

from rnnlm.compat import Array, Variable, chainer
from rnnlm.fast import cells
from rnnlm.fast.parallel import array_module, count_parts, in_parts
from rnnlm.fast.products import product, repeated_product

LEAST_ROWS = 8  # for a thread: with fewer it only waits for the weights
THREAD_WORTHY = 2**22  # multiplications per step; below this, threads queue for the interpreter


class Recurrence(chainer.FunctionNode):
    """(x_in, W, b, *state before) -> (h of every step, *state after). A state ends with its h.

    Step t squashes x_in[t] + h W^T + b into gates, and `step` turns those into the next state.
    Rows of a batch never meet, so each thread takes its own rows through the whole window.
    """

    scales: tuple[float, ...]  # of a unit's gates: see cells.py

    def step(self, gates: Array, before: Array, after: Array) -> None:
        raise NotImplementedError

    def step_backward(
        self, gates: Array, before: Array, after: Array, g_gates: Array, g_state: Array
    ) -> None:
        raise NotImplementedError

    def forward(self, inputs: tuple[Array, ...]) -> tuple[Array, ...]:
        x_in, self.W, b, *state = inputs  # (T, B, gates * H), (gates * H, H), ..., (B, H) each
        xp = array_module(x_in)
        T, B, _ = x_in.shape
        gates = self.gates = xp.empty_like(x_in)
        states = self.states = xp.empty((T + 1, len(state), *state[0].shape), x_in.dtype)
        for k, array in enumerate(state):
            states[0, k] = array
        scale = self.scale = xp.empty_like(b)
        for k, value in enumerate(self.scales):
            scale[k :: len(self.scales)] = value
        shift = 1 - scale

        self.least = max(LEAST_ROWS, THREAD_WORTHY // self.W.size)
        self.rows = -(-B // count_parts(B, self.least))
        times_W = repeated_product(self.W.T, self.rows)

        def run(rows: slice) -> None:
            z, s = gates[:, rows], states[:, :, rows]
            xp.add(x_in[:, rows], b, z)
            for t in range(T):
                cells.squash(z[t], times_W(s[t, -1], t), scale, shift)
                self.step(z[t], s[t], s[t + 1])

        in_parts(xp, run, B, self.least)
        return states[1:, -1], *states[T].copy()

    def backward(self, _: object, grads: tuple[Variable | None, ...]) -> list[Variable]:
        xp = array_module(self.gates)
        T, B, _ = self.gates.shape
        g_gates, g_state = xp.empty_like(self.gates), xp.zeros_like(self.states[0])
        g_steps, *g_after = grads  # None for an output that nothing used
        for k, grad in enumerate(g_after):
            if grad is not None:
                g_state[k] = grad.array
        offset = 2 * self.scale - 1
        times_W = repeated_product(self.W, self.rows)

        def run(rows: slice) -> None:
            z, gz = self.gates[:, rows], g_gates[:, rows]
            s, gs = self.states[:, :, rows], g_state[:, rows]
            gh = gs[-1]
            for t in reversed(range(T)):
                if g_steps is not None:
                    gh += g_steps.array[t, rows]
                self.step_backward(z[t], s[t], s[t + 1], gz[t], gs)
                cells.squash_backward(gz[t], z[t], offset)
                gh[...] = times_W(gz[t], t)

        in_parts(xp, run, B, self.least)
        gz = g_gates.reshape(T * B, -1)
        gW = product(gz.T, self.states[:T, -1].reshape(T * B, -1))  # once, not once a step
        return [Variable(grad) for grad in (g_gates, gW, gz.sum(axis=0), *g_state)]


class LSTMRecurrence(Recurrence):
    scales = (1, 0.5, 0.5, 0.5)

    def step(self, gates: Array, before: Array, after: Array) -> None:
        cells.lstm(*_apart(gates), before[0], after[0], after[1])

    def step_backward(
        self, gates: Array, before: Array, after: Array, g_gates: Array, g_state: Array
    ) -> None:
        gc, gh = g_state[0], g_state[1]
        cells.lstm_backward(*_apart(gates), before[0], after[0], *_apart(g_gates), gc, gh)


class SigmoidRecurrence(Recurrence):
    """The simple RNN: a unit has one gate, and that gate is its state."""

    scales = (0.5,)

    def step(self, gates: Array, before: Array, after: Array) -> None:
        after[0] = gates

    def step_backward(
        self, gates: Array, before: Array, after: Array, g_gates: Array, g_state: Array
    ) -> None:
        g_gates[...] = g_state[0]


def _apart(gates: Array) -> tuple[Array, ...]:
    return gates[:, 0::4], gates[:, 1::4], gates[:, 2::4], gates[:, 3::4]
