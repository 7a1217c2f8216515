import importlib.util
import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import train_ptb
from ptb_data import Tokenizer, Vocabulary
from rnnlm.recipes import Recipe
from rnnlm.run.run import Run

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
TINY = ("--preset", "blog", "--lr", 1, "--steady-epochs", 6, "-u", 16, "-b", 4, "-l", 7,
        "--seed", 5, "--init-range", 0.6, "--dropout", 0.1)  # fmt: skip
CALM = ("--lr", 0.3)  # for comparing runs that round differently: a high rate magnifies that
needs_mecab = pytest.mark.skipif(
    sys.version_info >= (3, 15) and not importlib.util.find_spec("fugashi"),
    reason="fugashi has no wheel for this Python",
)


def story(n_lines, seed=0):
    """Sentences of a small grammar, which a tiny model learns in a second."""
    choose = random.Random(seed).choice
    animals, verbs = ["dog", "cat", "fox", "owl", "hen"], ["sees", "likes", "follows"]
    ends = ["", " today", " and the moon"]
    return "".join(
        f"the {choose(animals)} {choose(verbs)} a {choose(animals)}{choose(ends)}\n"
        for _ in range(n_lines)
    )


def untrained(network, n_vocab, *args):
    """A network with a vocabulary, as the start-up comparison needs it."""
    tokens = [*(f"w{k}" for k in range(n_vocab - 2)), "<eos>", "<unk>"]
    return network(n_vocab, *args).complete(Recipe(), Vocabulary(tokens, Tokenizer()))


def trace(name):
    return json.loads((DATA / f"{name}.json").read_text())


def call(script, *args):
    script.main([str(arg) for arg in args])


def train(*args):
    call(train_ptb, *args)


def refusal(script, *args):
    """The one line with which a command fails."""
    with pytest.raises(SystemExit) as stop:
        call(script, *args)
    message = stop.value.code
    assert message.startswith("error: ") and "\n" not in message
    return message


def start(script, *args, **options):
    """A command in a process of its own."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen([sys.executable, ROOT / script, *map(str, args)], **pipes | options)


def blocks(language, text):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(commands, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
    options = {"cwd": folder, "env": env, "capture_output": True, "encoding": "utf-8"}
    done = subprocess.run(["bash", "-ec", commands], **options)
    assert done.returncode == 0, done.stderr
    return done


def after_each_window(monkeypatch, action):
    """Call action(run, loss) after each update."""
    end_window = Run.end_window

    def spy(run, state, loss):
        action(run, loss)
        end_window(run, state, loss)

    monkeypatch.setattr(Run, "end_window", spy)


def read_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def numbers(out):
    """A run's log without its times."""
    return [record | {"seconds": 0} for record in read_log(out / "log.jsonl")]


def weights(path):
    with np.load(path) as saved:
        return {k: saved[k] for k in saved if "/" in k and not k.startswith("resume/")}


def assert_same_run(out, other):
    for name in ("model.npz", "best.npz"):
        np.testing.assert_equal(weights(out / name), weights(other / name))
    assert numbers(out) == numbers(other)
