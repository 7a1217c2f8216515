"""A reader's edit of net.py or train_ptb.py counts, and gives the numbers of --stepwise."""

import signal
import sys

import numpy as np
import pytest
from helpers import CALM, ROOT, TINY, after_each_window, call, numbers, refusal, untrained, weights

import net
import score_text
from rnnlm import device
from rnnlm.compat import F
from rnnlm.fast.agreement import choose_stride, disagreement

STATE = '        state = {"c1": c1, "h1": h1, "c2": c2, "h2": h2}\n        return state, y if'
L3 = "            self.l3 = L.Linear("
SGD = 'optimizer = SGD(recipe.lr) if recipe.optimizer == "sgd" else Muon(recipe.lr)'
ADAM = SGD, "optimizer = chainer.optimizers.Adam(0.02)"
GRU = """class GRU(LanguageModel):
    def __init__(self, V, H, dropout, tied, init_range):
        super().__init__(H, dropout, tied)
        with self.init_scope():
            self.embed, self.gru, self.out = L.EmbedID(V, H), L.StatelessGRU(H, H), L.Linear(H, V)
        self.set_ends(self.embed, self.out)

    def make_initial_state(self, batchsize):
        return self.zero_state(batchsize, "h")

    def forward_one_step(self, x_data, y_data, state, train=True):
        h = self.gru(state["h"], self.embed(x_data))
        y = self.out(h)
        return {"h": h}, y if y_data is None else F.softmax_cross_entropy(y, y_data)


class SimpleRNN("""


@pytest.fixture
def edited(monkeypatch):
    """Takes pairs of old and new source, and returns train_ptb as it is after those edits."""

    def edited(*edits):
        edits = dict(edits)
        for name in ("net", "train_ptb"):
            source = (ROOT / f"{name}.py").read_text()
            for old in [old for old in edits if source.count(old) == 1]:
                source = source.replace(old, edits.pop(old))
            module = type(sys)(name)
            monkeypatch.setitem(sys.modules, name, module)
            exec(source, vars(module))
        assert not edits
        return module

    return edited


@pytest.fixture
def run(text_file, tmp_path):
    def run(script, name, *flags):
        call(script, *TINY, *CALM, "-e", 1, "--data", text_file, "-o", tmp_path / name, *flags)
        return numbers(tmp_path / name)[-1]["test_perplexity"]

    return run


def test_resetting_the_state_at_one_word(edited, run, capsys):
    reset = "        c1 = c1 * (x_data != 11)[:, None].astype(np.float32)\n"
    script = edited((STATE, reset + STATE))
    assert run(script, "a") == run(script, "b", "--stepwise") != run(edited(), "c", "--stepwise")
    assert capsys.readouterr().err.count("going step by step") == 1


@pytest.mark.parametrize("how", ["= 1", "+= 1"])
def test_a_forget_bias(how, edited, run, tmp_path):
    script = edited((L3, f"            self.l1_x.b.array[2::4] {how}\n{L3}"))
    calmer = "--lr", 0.1  # a longer memory magnifies rounding more
    expected = run(script, "b", *calmer, "--stepwise")
    assert run(script, "a", *calmer) == pytest.approx(expected, rel=1e-4)
    run(script, "first", "--lr", 1e-20)
    bias = weights(tmp_path / "first" / "model.npz")["l1_x/b"]
    assert bias[2::4].min() >= 0.4 and bias[1::4].min() < 0


@pytest.mark.parametrize("size", ["H", ""])
def test_a_layer_norm_link(size, edited, run, tmp_path):
    script = edited(
        (L3, f"            self.norm = L.LayerNormalization({size})\n{L3}"),
        ("self.l3(F.dropout(h2,", "self.l3(F.dropout(self.norm(h2),"),
    )
    assert run(script, "a") == run(script, "b", "--stepwise")
    run(script, "first", "--lr", 1e-20)
    assert (script.net.load_model(tmp_path / "first").norm.gamma.array == 1).all()


def test_a_gru_class_is_all_that_a_new_network_needs(edited, run, tmp_path):
    script = edited(("class SimpleRNN(", GRU))
    found = run(script, "a", "--network", "gru")
    assert found == run(script, "b", "--network", "gru", "--stepwise") and found < 4
    model = script.net.load_model(tmp_path / "a")
    right, wrong = score_text.score(model, ["the dog sees a cat", "dog the a sees cat"])
    assert right.log_prob > wrong.log_prob


def test_adam_is_clipped_logged_and_scheduled(edited, run, tmp_path):
    script = edited(ADAM)
    found = run(script, "a")
    assert found == pytest.approx(run(script, "b", "--stepwise"), rel=1e-4) and found < 4
    assert run(script, "clipped", "--gradclip", 1e-12) > 10  # far below Adam's epsilon
    run(script, "c", "-e", 2, "--steady-epochs", 1, "--decay", 2)
    assert numbers(tmp_path / "c")[1]["lr"] == 0.01
    run(script, "d", "--preset", "auto")
    assert numbers(tmp_path / "d")[0]["lr"] == 0.02


def test_adam_resumes_exactly(edited, run, tmp_path, monkeypatch):
    script = edited(ADAM)
    run(script, "unbroken")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        after_each_window(patch, lambda *_: signal.raise_signal(signal.SIGTERM))
        run(script, "a")
    assert "trained by Adam, not SGD" in refusal(edited(), "--resume", tmp_path / "a")
    call(script, "--resume", tmp_path / "a")
    assert numbers(tmp_path / "a") == numbers(tmp_path / "unbroken")


@pytest.mark.parametrize(
    "more",
    ["model.embed.disable_update()", "model.l3.b.update_rule.hyperparam.lr = 0.01",
     "optimizer.add_hook(chainer.optimizer_hooks.Lasso(0.01))"],
)  # fmt: skip
def test_the_fast_sgd_is_chainers_whatever_is_added(more, edited, run):
    addition = "    return optimizer\n", f"    {more}\n    return optimizer\n"
    stock = SGD, "optimizer = chainer.optimizers.SGD(recipe.lr)"
    assert run(edited(addition), "a") == run(edited(addition, stock), "b") != run(edited(), "c")


@pytest.mark.parametrize(
    "edit",
    [
        lambda model, x, t, state: state | {"c1": F.clip(state["c1"], -50.0, 50.0)},
        lambda model, x, t, state: state | {"h2": state["h2"] * 1.01},
        lambda model, x, t, state: state | {"c2": state["c2"] * (x != 6789)[:, None]},
        lambda model, x, t, state: state | {"c1": state["c1"] * float(x[0] != model.vocab.eos)},
        lambda model, x, t, state: (
            state | {"h1": state["h1"] * float(np.any(t != model.vocab.unk))}
        ),
    ],
    ids=["clipped cells", "one percent", "a rare word", "<eos> in row 0", "<unk> as the target"],
)
def test_the_start_up_comparison_notices(edit):
    class Edited(net.RNNLM):
        def forward_one_step(self, x, t, state, train=True):
            return super().forward_one_step(x, t, edit(self, x, t, state), train)

    assert disagreement(untrained(Edited, 10_000, 2)).startswith("differs")


def test_scoring_draws_nothing_from_np_random(trained, monkeypatch):
    for name in ("rand", "uniform", "seed", "set_state"):
        monkeypatch.delattr(np.random, name)
    model = net.load_model(trained)
    assert list(score_text.score(model, ["the dog"])) and not model.stepwise


def test_a_network_must_name_its_ends(edited, text_file):
    script = edited(("self.set_ends(self.U, self.V)", ""))
    assert "set_ends" in refusal(script, "--network", "RNN", "--data", text_file)


def test_a_comparison_that_cannot_run_names_the_cause(capsys):
    class Edited(net.RNNLM):
        def forward_one_step(self, *args, **kwargs):
            raise ValueError("needs\n650 units")

    model = untrained(Edited, 9, 2)
    choose_stride(model)
    assert model.stepwise and "(ValueError: needs 650 units)" in capsys.readouterr().err


@pytest.mark.parametrize("network", [net.RNNLM, net.SimpleRNN])
def test_the_comparison_passes_and_leaves_np_random_alone(network, gpu):
    class Watched(network):
        def forward_one_step(self, *args):
            assert np.random.rand is rand
            return super().forward_one_step(*args)

    model, rand = untrained(Watched, 3000, 2, 0.5, True), np.random.rand
    np.random.seed(1)
    assert disagreement(model.to_device(device.select(gpu))) == ""
    assert np.random.rand() == np.random.RandomState(1).rand()
