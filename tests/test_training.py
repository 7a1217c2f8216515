"""The loop, the output folder, and what train_ptb.py refuses."""

import gc
import re
import shutil
import signal
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from helpers import (
    CALM,
    TINY,
    after_each_window,
    assert_same_run,
    read_log,
    refusal,
    train,
    weights,
)

import net
import train_ptb
from ptb_data import InputError
from rnnlm.compat import chainer
from rnnlm.recipes import Recipe
from rnnlm.run import limits, options


@pytest.fixture
def flags(text_file, tmp_path):
    return *TINY, "--data", text_file, "--out", tmp_path / "out"


@pytest.mark.parametrize("stride", [[], ["--stepwise"]])
def test_no_gradient_crosses_a_windows_start_and_memory_is_flat(stride, flags, monkeypatch):
    states, used = [], np.zeros(1000)
    windows = iter(range(len(used)))

    def look(run, loss):
        assert all(variable.creator is None for variable in run.state.values())
        states[:] = [*states[-1:], run.state]  # run.state: what the last window started from
        if len(states) == 2:
            assert all(variable.grad is None for variable in states[0].values())
        for variable in run.state.values():
            assert variable.grad is not None
            variable.cleargrad()
        used[next(windows)] = tracemalloc.get_traced_memory()[0]

    after_each_window(monkeypatch, look)
    gc.disable()  # a graph must go when its window does, not at some later collection
    tracemalloc.start()
    try:
        train(*flags, *stride, "--epoch", 1, "--batchsize", 2, "--bproplen", 3, "--unit", 32)
    finally:
        tracemalloc.stop()
        gc.enable()
    used = used[used > 0]
    assert len(used) > 300
    assert used[-1] - used[50] < 300_000  # one window's graph alone is over 20,000 bytes


def test_what_a_run_shows_and_leaves(text_file, tmp_path, capsys):
    flags = "--preset", "blog", "-u", 8, "-b", 4, "-l", 7, "-e", 3, "--data", text_file
    train(*flags, "-o", tmp_path / "first")
    out, err = capsys.readouterr()
    assert re.fullmatch(r"(epoch \d validation perplexity: \S+\n){3}test perplexity: \S+\n", out)
    assert "vocabulary 15, parameters 1,407" in err
    assert re.search(r"words/s, perplexity \S+, \S+ left\n", err) and "\r" not in err
    assert (tmp_path / "first" / "perplexity.png").read_bytes().startswith(b"\x89PNG")

    seed = re.search(r"seed (\d+)", err)[1]
    again = tmp_path / "again"
    train(*flags, "-o", again, "--seed", seed)
    assert_same_run(tmp_path / "first", again)


def test_best_is_the_model_of_the_lowest_validation_perplexity(flags, tmp_path, monkeypatch):
    out = tmp_path / "out"
    train(*flags, "--epoch", 2, "--out", tmp_path / "short")
    losses = iter([3, 1, 4, 2, 0, 0])
    monkeypatch.setattr(train_ptb, "evaluate", lambda _, ids: -np.full(len(ids) - 1, next(losses)))
    train(*flags, "--epoch", 4)
    np.testing.assert_equal(weights(out / "best.npz"), weights(tmp_path / "short" / "model.npz"))


@pytest.mark.parametrize("preset", ["rnn", "quick", "auto"])
def test_the_other_presets_learn_alike_in_both_strides(preset, flags, tmp_path):
    results = []
    for stride in ([], ["--stepwise"]):
        out = tmp_path / f"out{len(stride)}"
        train(*flags, *stride, *CALM, "--preset", preset, "--epoch", 2, "--out", out)
        results.append(read_log(out / "log.jsonl")[-1]["test_perplexity"])
    assert results[0] == pytest.approx(results[1], rel=1e-4) and results[0] < 5


def test_the_linear_schedule_ends_at_zero():
    recipe = Recipe(epoch=6, steady_epochs=2, schedule="linear")
    assert [train_ptb.schedule(recipe, at, 100) for at in (0, 200, 400, 600)] == [1, 1, 0.5, 0]


@pytest.mark.parametrize("lr", [100, 1e6, 1e25])
def test_divergence_is_reported_and_the_checkpoint_stays_good(lr, flags, tmp_path):
    message = refusal(train_ptb, *flags, "--lr", lr)
    assert "diverged" in message and "last good checkpoint" not in message  # it is untrained
    assert all(abs(w).max() <= 16 for w in weights(tmp_path / "out" / "model.npz").values())
    train(*flags, "--epoch", 1)  # nothing was learnt, so the folder is free for a second try


def test_weights_ruined_by_an_epochs_last_update_are_not_saved(flags, tmp_path, monkeypatch):
    train(*flags, "--epoch", 1)
    good = weights(tmp_path / "out" / "model.npz")

    def ruin(run, *_):
        if run.position.step + 2 * run.recipe.bproplen > 2 * run.jump:
            run.model.l3.b.array[0] = 500

    after_each_window(monkeypatch, ruin)
    assert "last good checkpoint" in refusal(train_ptb, "--resume", tmp_path / "out", "--epoch", 2)
    np.testing.assert_equal(weights(tmp_path / "out" / "model.npz"), good)


@pytest.mark.parametrize("extra", [[], ["--test"]])
def test_a_folder_with_another_run_is_left_alone(extra, trained, flags, tmp_path):
    shutil.copytree(trained, tmp_path / "out")
    assert "--resume" in refusal(train_ptb, *flags, *extra)
    assert_same_run(tmp_path / "out", trained)


def test_a_folder_in_use_is_refused(flags, monkeypatch):
    messages = []

    def second_run(run, *_):
        if run.position.step == 0:
            messages.append(refusal(train_ptb, *flags))

    after_each_window(monkeypatch, second_run)
    train(*flags, "--epoch", 1)
    assert "in use" in messages[0]


def test_a_trial_can_be_run_twice(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        train("--test", "--epoch", 1)
        assert "test perplexity: " in capsys.readouterr().out
    assert net.load_model("result/model.npz").recipe.unit == 64


@pytest.mark.parametrize("name", ["best.npz", "model.npz", None])
def test_only_an_untouched_trial_is_disposable(name, trained, flags, tmp_path):
    out = tmp_path / "out"
    train(*flags, "--test", "--epoch", 1)
    if name:
        shutil.copy(trained / name, out)
    else:
        train("--resume", out, "--epoch", 2)
    before = {path: path.read_bytes() for path in out.glob("*.npz")}
    assert "holds another run" in refusal(train_ptb, *flags, "--test")
    assert before == {path: path.read_bytes() for path in out.glob("*.npz")}


def test_a_folder_with_only_a_best_model(trained, flags, tmp_path):
    (tmp_path / "out").mkdir()
    shutil.copy(trained / "best.npz", tmp_path / "out")
    message = refusal(train_ptb, *flags)
    assert "best.npz" in message and "--resume" not in message
    assert "--init-from" in refusal(train_ptb, "--resume", tmp_path / "out")


@pytest.mark.parametrize(
    "bad",
    ["--unit=0", "--batchsize=-1", "--epoch=0", "--dropout=1", "--lr=nan", "--lr=inf", "--seed=-1",
     "--gradclip=0", "--max-vocab=2", "--tokens=bpe", "--decay=0.5", "--weight-decay=-1",
     "--encoding=klingon", "--preset=huge", "--network=gru", "--optimizer=adam"],
)  # fmt: skip
def test_a_flag_out_of_range_is_named(bad, flags, tmp_path):
    assert bad.split("=")[0] in refusal(train_ptb, *flags, bad)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("bad", ["--unit=many", "--gpu=first", "--what"])
def test_a_malformed_flag_gets_one_line(bad, capsys):
    with pytest.raises(SystemExit, match="2"):
        train(bad)
    (line,) = capsys.readouterr().err.splitlines()
    assert bad.split("=")[0] in line


def test_a_run_too_short_for_one_update(flags):
    assert "needs 4000 training tokens" in refusal(train_ptb, *flags, "-e", 1, "-l", 1000)


def test_a_model_larger_than_memory(flags):
    assert "--max-vocab" in refusal(train_ptb, *flags, "--unit", 10**6)


def test_a_sampled_softmax_is_allowed_the_memory_that_it_saves(monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 3.8e8)
    assert options.choose({"preset": "quick"})
    for full in ({"sampled": 0}, {"stepwise": True}):
        with pytest.raises(InputError, match="need about 0.4 GB"):
            options.choose({"preset": "quick"} | full)


def test_150000_distinct_words_train(tmp_path, monkeypatch):
    for split, n in {"train": 150_000, "valid": 5, "test": 5}.items():
        (tmp_path / f"{split}.txt").write_text(" ".join(f"w{k}" for k in range(n)))
    after_each_window(monkeypatch, lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        train(*TINY, "--data", tmp_path, "--out", tmp_path / "out")
    assert weights(tmp_path / "out" / "model.npz")["l3/W"].shape == (150_002, 16)


def test_a_missing_gpu_is_never_a_silent_cpu_run(flags):
    assert re.search("CuPy|CUDA|no GPU 99", refusal(train_ptb, *flags, "--gpu", 99))


def test_each_gpu_fault_names_its_cause(flags, monkeypatch):
    cupy = mock.Mock()
    cupy.cuda.runtime.CUDARuntimeError = RuntimeError
    monkeypatch.setattr(chainer.backends.cuda, "available", True)
    monkeypatch.setattr(chainer.backends.cuda, "cupy", cupy, raising=False)
    cupy.cuda.runtime.getDeviceCount.side_effect = [RuntimeError("cudaErrorInsufficientDriver"), 2]
    assert "NVIDIA driver" in refusal(train_ptb, *flags, "--gpu", 0)
    assert "no GPU 2; use --gpu 0 to 1" in refusal(train_ptb, *flags, "--gpu", 2)
    monkeypatch.setattr(net, "make_model", mock.Mock(side_effect=MemoryError))
    assert "out of memory" in refusal(train_ptb, *flags)
