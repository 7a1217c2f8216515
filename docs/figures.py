"""Draw the plots of the docs.

python docs/figures.py curves
python docs/figures.py gradient RNN_MODEL LSTM_MODEL
"""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import net
from ptb_data import batch_window, load_corpus

DOCS = Path(__file__).parent
STEPS_BACK, WARM_UP, PLACES = 35, 20, 200


def curves(axes: Axes) -> None:
    for path in sorted(DOCS.glob("logs/*.jsonl")):
        log = map(json.loads, path.read_text().splitlines())
        points = [(r["seconds"] / 60, r["validation_perplexity"]) for r in log if "lr" in r]
        axes.semilogx(*zip(*points, strict=True), ".-", label=path.stem)
    axes.set(xlabel="minutes", ylabel="validation perplexity", ylim=(70, 305))
    axes.xaxis.set_major_formatter("{x:g}")


def gradient(axes: Axes, *paths: str) -> None:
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


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    {"curves": curves, "gradient": gradient}[name](axes, *arguments)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(DOCS / f"{name}.png")
