"""However a run is stopped, --resume ends with the weights and the log of an unbroken one."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    CALM,
    ROOT,
    TINY,
    after_each_window,
    assert_same_run,
    numbers,
    refusal,
    start,
    story,
    train,
    weights,
)

import train_ptb
from rnnlm.run import run as run_module


@pytest.fixture(scope="module")
def flags(text_file):
    return *TINY, "--data", text_file, "--epoch", 4, "--steady-epochs", 2  # 66 windows an epoch


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    train(*flags, "--out", out)
    return out


def interrupt(windows, number, *flags):
    count = iter(range(1, 10**6))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match=str(128 + number)):
        after_each_window(patch, lambda *_: next(count) == windows and signal.raise_signal(number))
        train(*flags)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_stopped_at_every_window_across_the_first_decay(number, flags, unbroken, tmp_path):
    interrupt(125, number, *flags, "--out", tmp_path)
    while len(numbers(tmp_path)) < 2:
        interrupt(1, number, "--resume", tmp_path)
    interrupt(1, number, *flags, "--out", tmp_path, "--resume", tmp_path)
    train("--resume", tmp_path)
    assert_same_run(tmp_path, unbroken)


KILLED_IN_A_SAVE = """
import itertools, os, sys, train_ptb
count, last = itertools.count(1), int(sys.argv[1])
os.fsync = lambda file: next(count) == last and (os.ftruncate(file, 99), os.kill(os.getpid(), 9))
train_ptb.main(sys.argv[2:])
"""


@pytest.mark.parametrize("nth_file", [4, 5, 6, 9])  # best, model, log, and into epoch 2
def test_killed_during_a_save(nth_file, flags, unbroken, tmp_path):
    args = map(str, [nth_file, *flags, "--out", tmp_path])
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_SAVE, *args], cwd=ROOT)
    assert killed.returncode == -9
    train("--resume", tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_a_real_process_saves_on_sigterm(flags, tmp_path):
    with start("train_ptb.py", *flags, "--epoch", 9999, "--out", tmp_path) as process:
        assert process.stdout.readline().startswith("epoch 1 validation")
        process.terminate()
        assert "saved; continue with --resume" in process.communicate()[1]
    assert process.returncode == 143


def test_under_nohup_a_hang_up_changes_nothing(flags, unbroken, tmp_path, monkeypatch):
    after_each_window(monkeypatch, lambda *_: signal.raise_signal(signal.SIGHUP))
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        train(*flags, "--out", tmp_path)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert_same_run(tmp_path, unbroken)


@pytest.mark.parametrize("make_ends", [os.pipe, os.openpty], ids=["pipe", "terminal"])
def test_a_run_that_nobody_reads_goes_on_to_its_end(make_ends, flags, unbroken, tmp_path):
    ours, theirs = make_ends()
    with start("train_ptb.py", *flags, "--out", tmp_path, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        assert os.read(ours, 1)
        os.close(ours)
    assert process.returncode == 0
    assert_same_run(tmp_path, unbroken)


def test_muon_resumes_exactly(text_file, tmp_path):
    flags = "--data", text_file, "-u", 16, "-b", 4, "-l", 7, "-e", 2, "--seed", 1
    train(*flags, "--out", tmp_path / "unbroken")
    interrupt(9, signal.SIGTERM, *flags, "--out", tmp_path)  # within the warm-up
    interrupt(70, signal.SIGTERM, "--resume", tmp_path)
    train("--resume", tmp_path)
    assert_same_run(tmp_path, tmp_path / "unbroken")


def test_a_model_that_windows_will_not_replace(flags, unbroken, tmp_path, monkeypatch, capsys):
    """Windows refuses while a reader has the file open."""
    train(*flags, "--epoch", 1, "--out", tmp_path)
    replace = Path.replace

    def refuse(source, target):
        if target.suffix == ".npz":
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        patch.setattr("time.sleep", lambda _: None)
        train("--resume", tmp_path, "--epoch", 2)
    assert "open in another program" in capsys.readouterr().err
    train("--resume", tmp_path, "--epoch", 4)
    assert capsys.readouterr().out.startswith("epoch 3")
    assert_same_run(tmp_path, unbroken)
    assert not list(tmp_path.glob("*.newer"))


def test_saves_also_come_by_the_clock(flags, unbroken, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run_module, "SECONDS_BETWEEN_SAVES", 0)
        after_each_window(patch, lambda run, *_: 1 / (run.position.step - 70))
        train(*flags, "--out", tmp_path)
    with np.load(tmp_path / "model.npz") as saved:
        assert '"step": 70' in str(saved["resume/run"])
    train("--resume", tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_a_larger_epoch_continues_and_a_finished_run_stays(flags, unbroken, tmp_path):
    train(*flags, "--epoch", 2, "--out", tmp_path)
    for _ in range(2):
        train("--resume", tmp_path, "--epoch", 4)
        assert_same_run(tmp_path, unbroken)


def test_a_full_disk_leaves_the_earlier_checkpoint(flags, tmp_path, monkeypatch):
    train(*flags, "--epoch", 1, "--out", tmp_path)
    before, files = weights(tmp_path / "model.npz"), sorted(os.listdir(tmp_path))

    def no_space(file, **_):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    after_each_window(monkeypatch, lambda *_: monkeypatch.setattr(np, "savez", no_space))
    assert "No space left" in refusal(train_ptb, "--resume", tmp_path, "--epoch", 2)
    np.testing.assert_equal(weights(tmp_path / "model.npz"), before)
    assert sorted(os.listdir(tmp_path)) == files


def test_what_differs_is_named(unbroken, text_file, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "out")
    (tmp_path / "other.txt").write_text(story(300, seed=1))
    for flags, named in [
        (["--unit", 17, "--lr", 2], "--unit 16, not 17; --lr 1.0, not 2.0"),
        (["--preset", "small"], "--preset blog"),
        (["--data", tmp_path / "other.txt"], "corpus differs"),
        (["--data", tmp_path / "gone.txt"], "name its place with --data"),
        (["--epoch", 3], "past --epoch 3"),
        (["--out", tmp_path], "--out"),
    ]:
        assert named in refusal(train_ptb, "--resume", out, *flags)
    assert "no run" in refusal(train_ptb, "--resume", tmp_path)
    train("--resume", out, "--data", shutil.copy(text_file, tmp_path / "moved.txt"))
    assert_same_run(out, unbroken)


@pytest.mark.gpu
def test_a_run_moves_between_the_cpu_and_a_gpu(real_gpu, flags, tmp_path):
    flags = *flags, *CALM, "--dropout", 0  # the two devices draw different masks
    train(*flags, "--out", tmp_path / "cpu")
    out = tmp_path / "both"
    interrupt(30, signal.SIGTERM, *flags, "--out", out, "--gpu", real_gpu)
    interrupt(50, signal.SIGTERM, "--resume", out, "--gpu", -1)
    train("--resume", out, "--gpu", real_gpu)
    for moved, expected in zip(numbers(out), numbers(tmp_path / "cpu"), strict=True):
        assert moved == pytest.approx(expected, rel=1e-3)
