"""Python calls, notebooks, threads, containers and other systems."""

import errno
import io
import json
import math
import os
import runpy
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import threadpoolctl
from helpers import TINY, after_each_window, call, read_log, refusal, story

import gentxt
import net
import rnnlm
import score_text
import train_ptb
from ptb_data import InputError
from rnnlm.fast import parallel
from rnnlm.run import limits, plot


@pytest.fixture
def flags(text_file, tmp_path):
    return {"data": str(text_file), "out": tmp_path, "unit": np.int64(8), "epoch": 1, "seed": 1}


def test_training_is_one_call_in_any_thread(flags, tmp_path):
    with ThreadPoolExecutor() as pool:
        model, log = pool.submit(train_ptb.train, **flags).result()
    assert log == read_log(tmp_path / "log.jsonl") and model.n_units == 8
    about = json.loads((tmp_path / "run.json").read_text())
    assert about.items() >= (vars(model.recipe) | {"version": rnnlm.__version__}).items()


@pytest.mark.parametrize(
    ("bad", "named"),
    [({"units": 3}, "--units"), ({"unit": "8"}, "--unit"), ({"data": "no.txt"}, "no.txt"),
     ({"out": __file__}, "cannot write"), ({"lr": 1e9}, "diverged"), ({"tied": "no"}, "--tied")],
)  # fmt: skip
def test_the_call_raises_input_error(bad, named, flags):
    with pytest.raises(InputError, match=named):
        train_ptb.train(**flags | bad)


def test_interrupting_the_call_saves_and_is_a_keyboard_interrupt(flags, monkeypatch, capsys):
    after_each_window(monkeypatch, lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train_ptb.train(**flags)
    assert "stopped; saved" in capsys.readouterr().err


def test_a_notebook_gets_a_live_bar(flags, monkeypatch):
    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", stream)
    train_ptb.train(**flags)
    assert "\repoch 1/1" in stream.getvalue()


def test_calls_that_overlap_leave_blas_its_threads():
    first_is_in, second_is_in = threading.Event(), threading.Event()

    def second(_):
        second_is_in.set()
        first.result()  # so that the first to come is the first to leave

    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor() as pool:
        before = threadpoolctl.threadpool_info()
        first = pool.submit(
            parallel.in_parts, np, lambda _: (first_is_in.set(), second_is_in.wait()), 1, 1
        )
        first_is_in.wait()
        parallel.in_parts(np, second, 1, 1)
        assert threadpoolctl.threadpool_info() == before


def test_scoring_from_several_threads(trained):
    model, lines = net.load_model(trained), story(50).splitlines()
    with ThreadPoolExecutor(4) as pool:
        totals = set(pool.map(lambda _: next(score_text.score(model, lines)).log_prob, range(8)))
    assert len(totals) == 1 and not model.stepwise


def test_an_unknown_blas_gets_a_thread_per_core(monkeypatch):
    monkeypatch.setattr(threadpoolctl.ThreadpoolController, "info", lambda _: [])
    monkeypatch.setattr(os, "cpu_count", lambda: 6)
    assert runpy.run_path(parallel.__file__)["N_THREADS"] == 6


@pytest.mark.parametrize(
    ("group", "file"),
    [("0::/", "memory.max"), ("0::/job/step", "job/memory.max"),
     ("4:memory:/docker/abc", "memory/memory.limit_in_bytes")],
)  # fmt: skip
def test_a_containers_limit_is_seen(group, file, text_file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "cgroup")
    (tmp_path / "cgroup").write_text(f"3:cpu:/\n{group}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("500000000\n")
    flags = *TINY, "--data", text_file, "-u", 2000, "-o", tmp_path
    assert "there are 0.5" in refusal(train_ptb, *flags)


def test_windows_has_no_sysconf(flags, monkeypatch):
    monkeypatch.delattr(os, "sysconf")
    assert limits.memory_limit() == math.inf and train_ptb.train(**flags)


def test_windows_calls_a_closed_pipe_an_invalid_argument(trained, tmp_path, monkeypatch, capsys):
    with open(tmp_path / "pipe", "w") as file:
        closed = OSError(errno.EINVAL, "Invalid argument")
        pipe = mock.Mock(fileno=file.fileno, write=mock.Mock(side_effect=closed))
        monkeypatch.setattr(sys, "stdout", pipe)
        call(gentxt, "-m", trained)
    assert pipe.write.called and not capsys.readouterr().err


@pytest.mark.parametrize("command", [train_ptb, gentxt, score_text, plot])
def test_version(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        call(command, "--version")
    assert capsys.readouterr().out == f"chainer-ptb {rnnlm.__version__}\n"


def test_several_runs_in_one_plot(trained, tmp_path, monkeypatch):
    odd = tmp_path / "_a$\\x$.jsonl"  # Matplotlib would hide the label, or read it as mathematics
    odd.write_bytes((trained / "log.jsonl").read_bytes())
    with mock.patch("matplotlib.figure.Figure.savefig", autospec=True) as savefig:
        call(plot, trained, odd, "--minutes", "-o", tmp_path / "a.png")
    (axes,) = savefig.call_args.args[0].axes
    assert [len(line.get_ydata()) for line in axes.lines] == [4, 4]
    assert len(axes.get_legend().texts) == 2
    call(plot, trained, odd, "-o", tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "not the log" in refusal(plot, trained / "best.npz")
    assert ".png" in refusal(plot, trained, "-o", odd)
