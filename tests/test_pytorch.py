"""A model keeps its scores in PyTorch's layout, and by each route of docs/pytorch.md."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, TINY, story, train
from numpy.testing import assert_allclose

import net
import score_text
from ptb_data import InputError
from rnnlm.compat import F, L
from rnnlm.pytorch import pytorch_weights

PAGE = (ROOT / "docs" / "pytorch.md").read_text(encoding="utf-8")
SAVE, PYTORCH, EXPORT, RUNTIME = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.M)
SENTENCE = "the company said prices rose"  # the page's
LINES = ["the dog sees a cat", "moon the and owl a", SENTENCE]  # five words each
TOLERANCE = 1e-5  # of a token's log probability


@pytest.fixture(scope="module", params=["--no-tied", "--tied"])
def folder(request, tmp_path_factory):
    """Holds a tiny model that knows the page's sentence, under the name that the page loads."""
    folder = tmp_path_factory.mktemp("export")
    text = folder / "text.txt"
    text.write_text(f"{SENTENCE}\n" * 5 + story(200))
    train(*TINY, request.param, "--data", text, "--epoch", 2, "--out", folder / "result-quick")
    return folder


@pytest.fixture
def model(folder):
    return net.load_model(folder / "result-quick" / "best.npz")


def our_log_probs(model):
    """score_text's for each token of LINES: (T, B)."""
    scores = score_text.score(model, LINES)
    return np.array([[log_prob for _, log_prob in row.token_log_probs] for row in scores]).T


def ids_of_lines(tokens):
    """LINES between two <eos>: (T + 1, B)."""
    sentences = [["<eos>", *line.split(), "<eos>"] for line in LINES]
    return np.array([[tokens.index(word) for word in words] for words in sentences], np.int64).T


def of_next_words(log_probs, ids):
    return np.take_along_axis(log_probs, ids[1:, :, None], axis=2)[:, :, 0]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_the_weights_give_our_scores_by_the_equations_of_nn_lstm(model):
    weights, ids = pytorch_weights(model), ids_of_lines(model.vocab.tokens)
    assert len(weights) == 11 and all(array.dtype == np.float32 for array in weights.values())
    x_all = weights["embed.weight"][ids[:-1]]  # (T, B, H)
    for layer in ("l0", "l1"):
        h, c, h_all = np.zeros(x_all.shape[1:]), np.zeros(x_all.shape[1:]), []
        for x in x_all:
            gates = x @ weights[f"lstm.weight_ih_{layer}"].T + weights[f"lstm.bias_ih_{layer}"]
            gates += h @ weights[f"lstm.weight_hh_{layer}"].T + weights[f"lstm.bias_hh_{layer}"]
            i, f, g, o = np.split(gates, 4, axis=1)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            h_all.append(h)
        x_all = np.array(h_all)
    y = x_all @ weights["out.weight"].T + weights["out.bias"]  # (T, B, K)
    log_probs = y - np.log(np.exp(y).sum(axis=2, keepdims=True))
    assert_allclose(of_next_words(log_probs, ids), our_log_probs(model), rtol=0, atol=TOLERANCE)


def test_changing_the_result_leaves_the_model_alone(model):
    before = our_log_probs(model)
    for array in pytorch_weights(model).values():
        array[...] = 0
    np.testing.assert_equal(our_log_probs(model), before)


def test_the_simple_rnn_is_refused(text_file, tmp_path):
    train(*TINY, "--network", "rnn", "--data", text_file, "--epoch", 1, "--out", tmp_path)
    with pytest.raises(InputError, match="only the six-link LSTM"):
        pytorch_weights(net.load_model(tmp_path / "best.npz"))


def test_an_extra_link_is_refused(model):
    with model.init_scope():
        model.norm = L.LayerNormalization(model.n_units)
    with pytest.raises(InputError, match="only the six-link LSTM.*norm"):
        pytorch_weights(model)


def test_an_edited_step_is_refused(model, monkeypatch):
    unedited = net.RNNLM.forward_one_step

    def with_clipped_cells(*args, **kwargs):
        state, output = unedited(*args, **kwargs)
        return state | {"c1": F.clip(state["c1"], -1.0, 1.0)}, output

    monkeypatch.setattr(net.RNNLM, "forward_one_step", with_clipped_cells)
    with pytest.raises(InputError, match="an edited network"):
        pytorch_weights(model)


def run_without(packages, code, folder):
    """The output of a program in which importing any of these packages fails."""
    barrier = f"import sys; sys.modules.update(dict.fromkeys({packages}))\n"
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "encoding": "utf-8"}
    done = subprocess.run([sys.executable, "-c", barrier + code], capture_output=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["torch", "onnx", "onnxruntime"])),
    reason="needs: pip install torch onnx onnxruntime",
)
def test_the_page(folder, model):
    import onnxruntime

    expected = our_log_probs(model)
    run_without(["torch", "onnx", "onnxruntime"], SAVE, folder)
    in_pytorch = run_without(["rnnlm", "chainer"], PYTORCH + EXPORT, folder)
    in_runtime = run_without(["rnnlm", "chainer", "torch", "onnx"], RUNTIME, folder)
    for printed in (in_pytorch, in_runtime):
        assert float(printed) == pytest.approx(expected[:, -1].sum(), abs=TOLERANCE)

    # Another batch size and other lengths than at the export, with the state carried across calls.
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    ids = ids_of_lines(json.loads((folder / "tokens.json").read_text()))
    h = c = np.zeros((2, len(LINES), model.n_units), np.float32)
    pieces = []
    for piece in np.split(ids[:-1], [1, 4]):  # 1, 3 and 2 steps
        log_probs, h, c = session.run(None, {"ids": piece, "h": h, "c": c})
        pieces.append(log_probs)
    assert_allclose(of_next_words(np.concatenate(pieces), ids), expected, rtol=0, atol=TOLERANCE)
