"""The command gives the numbers of Chainer 1.1.0's own example. See docs/since-2015.md."""

import contextlib

import pytest
from helpers import after_each_window, read_log, trace, train
from numpy.testing import assert_allclose

import train_ptb
from rnnlm import device
from rnnlm.fast.agreement import dropout_from_host
from rnnlm.fast.sgd import SGD
from rnnlm.recipes import PRESETS

both_strides = pytest.mark.parametrize("stride", [[], ["--stepwise"]], ids=["window", "stepwise"])


class Enough(Exception):
    pass


def replay(monkeypatch, expected, tolerance, *flags, stop=False):
    losses, norms = [], []

    def record(run, loss):
        assert len(run.corpus.vocab) == expected["n_vocab"]
        assert run.model.stepwise == ("--stepwise" in flags)
        losses.append(float(loss.array))
        if stop and len(losses) == len(expected["window_loss"]):
            raise Enough

    after_each_window(monkeypatch, record)
    grad_norm = SGD.grad_norm
    monkeypatch.setattr(SGD, "grad_norm", lambda sgd: norms.append(grad_norm(sgd)) or norms[-1])
    with contextlib.suppress(Enough):
        train(*flags)
    assert_allclose(losses, expected["window_loss"], rtol=tolerance)
    assert_allclose(list(map(float, norms)), expected["grad_norm"], rtol=tolerance)


@both_strides
def test_excerpt(stride, gpu, excerpt, tmp_path, monkeypatch, capsys):
    expected = trace("excerpt")
    flags = [f"--{name}={value}" for name, value in expected["settings"].items()]
    flags += [*stride, "--data", excerpt, "--out", tmp_path, "--gpu", gpu]
    with dropout_from_host(device.select(gpu).xp):
        replay(monkeypatch, expected, 1e-4, *flags)
    *epochs, last = read_log(tmp_path / "log.jsonl")
    validation = [record["validation_perplexity"] for record in epochs]
    assert_allclose(validation, expected["validation_perplexity"], rtol=1e-4)
    assert_allclose(last["test_perplexity"], expected["test_perplexity"], rtol=1e-4)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "epoch 1 validation perplexity: 51.36"
    assert lines[8:] == ["test perplexity: 63.13"]


@both_strides
def test_with_no_flags_it_is_the_posts_recipe_on_ptb(stride, tmp_path, monkeypatch):
    expected = trace("full")
    seed = expected["settings"].pop("seed")
    assert expected["settings"].items() <= vars(PRESETS["blog"]).items()
    replay(monkeypatch, expected, 1e-3, *stride, "--seed", seed, "--out", tmp_path, stop=True)


def test_the_rate_after_the_excerpts_eight_epochs():
    rate = train_ptb.schedule(PRESETS["blog"], start=8 * 1000, jump=1000)
    assert rate == pytest.approx(trace("excerpt")["final_lr"])
