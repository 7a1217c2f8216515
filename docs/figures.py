"""Draw the tutorial's plots, into this folder.

python docs/figures.py gradient RNN_MODEL LSTM_MODEL
python docs/figures.py gates LSTM_MODEL
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import net
from ptb_data import batch_window, load_corpus
from rnnlm.compat import F

DOCS = Path(__file__).parent
STEPS_BACK, WARM_UP, PLACES = 35, 20, 200
TEXT = (
    "<eos> the bank that bought the shares said its profit fell "
    "<eos> but analysts in new york were not surprised <eos>"
)


def gradient(*paths: str) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    x, t = batch_window(load_corpus().valid.ids, PLACES, 0, WARM_UP + STEPS_BACK)
    for model in map(net.load_model, paths):
        states = [model.make_initial_state(PLACES)]
        for x_batch, y_batch in zip(x, t, strict=True):
            state, loss = model.forward_one_step(x_batch, y_batch, states[-1], train=False)
            states.append(state)
        loss.backward(retain_grad=True)  # of the last word alone
        earlier = states[-2::-1][:STEPS_BACK]
        norms = [np.linalg.norm(np.hstack([v.grad for v in s.values()]), axis=1) for s in earlier]
        fading = np.median(norms / norms[0], axis=1)
        axes.semilogy(range(1, STEPS_BACK + 1), fading, ".-", label=model.recipe.network.upper())
        print(model.recipe.network, {back: f"{fading[back - 1]:.2g}" for back in (10, 20, 35)})
    axes.set(xlabel="steps back", ylabel="norm of the state's gradient, relative to 1 step back")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def read_gates(model: net.RNNLM, ids: np.ndarray) -> dict[str, np.ndarray]:
    """The gates of layer 1 as it reads each word, (T, H) each."""
    state, rows = model.make_initial_state(1), []
    for x in ids[:, None]:
        h1_in = model.l1_x(model.embed(x)) + model.l1_h(state["h1"])  # (1, 4H): a i f o a i f o ...
        rows.append(F.sigmoid(h1_in).array[0])
        state, _ = model.forward_one_step(x, None, state, train=False)
    return {
        name: np.array(rows)[:, k::4] for k, name in enumerate(["input", "forget", "output"], 1)
    }


def gates(path: str) -> Figure:
    model, words = net.load_model(path), TEXT.split()
    found = read_gates(model, model.vocab.encode(words)[0])
    order = np.argsort(-found["forget"].mean(axis=0))
    figure = Figure(figsize=(7, 7), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    for axes, (name, gate) in zip(panels, found.items(), strict=True):
        image = axes.imshow(gate.T[order], vmin=0, vmax=1, aspect="auto", interpolation="nearest")
        axes.set(ylabel=f"{name} gate", yticks=[])
    panels[0].set_title(f"The {len(order)} units of layer 1, sorted by their mean forget gate")
    panels[-1].set_xticks(range(len(words)), words, rotation=60, ha="right", rotation_mode="anchor")
    figure.colorbar(image, ax=panels, shrink=0.4).set_ticks([0, 1], labels=["0: shut", "1: open"])
    return figure


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [""]
    if name not in ("gradient", "gates") or not arguments:
        sys.exit(__doc__)
    {"gradient": gradient, "gates": gates}[name](*arguments).savefig(DOCS / f"{name}.png")
