"""The commands with --gpu, against the same commands on the CPU. `make test-gpu` runs these."""

import json
import signal

import numpy as np
import pytest
from helpers import CALM, TINY, after_each_window, call, read_log, story, train, untrained, weights
from numpy.testing import assert_allclose

import gentxt
import net
import score_text
import train_ptb
from rnnlm import device, noise
from rnnlm.compat import chainer
from rnnlm.fast import window
from rnnlm.fast.agreement import disagreement, dropout_from_host
from rnnlm.recipes import PRESETS

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def cupy(real_gpu):
    return device.select(real_gpu).xp


@pytest.fixture(scope="module")
def short_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("short") / "story.txt"
    path.write_text(story(150))
    return path


@pytest.fixture
def train_on_both(real_gpu, cupy, tmp_path):
    """Train on the CPU and on the GPU, with the same masks. The logs and weights must agree."""

    def run(*flags):
        train(*flags, "--out", tmp_path / "cpu")
        with dropout_from_host(cupy):
            train(*flags, "--out", tmp_path / "gpu", "--gpu", real_gpu)
        assert_alike(tmp_path / "gpu", tmp_path / "cpu")

    return run


def assert_alike(out, other):
    logs = (read_log(folder / "log.jsonl") for folder in (out, other))
    for record, expected in zip(*logs, strict=True):
        assert record | {"seconds": 0} == pytest.approx(expected | {"seconds": 0}, rel=1e-3)
    found, expected = (weights(folder / "model.npz") for folder in (out, other))
    for name, array in expected.items():
        assert_allclose(found[name], array, rtol=0, atol=1e-3, err_msg=name)


@pytest.mark.parametrize("preset", [*PRESETS, "auto"])
def test_each_preset_trains_as_on_the_cpu(preset, train_on_both, short_text):
    sizes = "-u", 12, "-b", 4, "-e", 2
    train_on_both("--preset", preset, *sizes, *CALM, "--seed", 1, "--data", short_text)


def test_a_sampled_softmax_trains_as_on_the_cpu(train_on_both, short_text, monkeypatch):
    shares, sample_words = [], noise.sample_words

    def spy(frequencies, targets, n):
        sample = sample_words(frequencies, targets, n)
        shares.append(len(sample[0]) / len(frequencies))
        return sample

    monkeypatch.setattr(noise, "sample_words", spy)
    sizes = "-u", 12, "-b", 2, "-l", 4, "-e", 1, "--sampled", 8
    train_on_both("--preset", "quick", *sizes, *CALM, "--seed", 1, "--data", short_text)
    assert 0 < max(shares) < 1


def test_init_from_trains_as_on_the_cpu(train_on_both, trained, tmp_path):
    text = tmp_path / "other.txt"
    text.write_text(story(150).replace("owl", "crow"))
    train_on_both("--init-from", trained, "--data", text, "-b", 4, "-e", 1, *CALM, "--seed", 1)


@pytest.mark.parametrize("optimizer", ["sgd", "muon", "a reader's Adam"])
def test_a_resumed_run_goes_on_as_an_unbroken_one(
    optimizer, real_gpu, short_text, tmp_path, monkeypatch
):
    flags = *TINY, *CALM, "--dropout", 0, "-e", 2, "--data", short_text  # masks are not resumed
    if optimizer == "a reader's Adam":
        monkeypatch.setattr(train_ptb, "SGD", lambda lr: chainer.optimizers.Adam(0.01))
    else:
        flags += "--optimizer", optimizer
    train(*flags, "--out", tmp_path / "cpu")

    def stop(run, loss):
        if run.position.step == 20 * run.recipe.bproplen:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        after_each_window(patch, stop)
        train(*flags, "--out", tmp_path / "gpu", "--gpu", real_gpu)
    devices = set()
    after_each_window(monkeypatch, lambda run, loss: devices.add(loss.array.device.id))
    train("--resume", tmp_path / "gpu")
    assert devices == {real_gpu}
    assert_alike(tmp_path / "gpu", tmp_path / "cpu")


def test_it_learns_with_masks_of_its_own(real_gpu, short_text, tmp_path):
    train(*TINY, "-e", 3, "--data", short_text, "--out", tmp_path, "--gpu", real_gpu)
    last = read_log(tmp_path / "log.jsonl")[-1]
    assert last["test_perplexity"] < last["frequency_perplexity"] / 2


def test_generation_writes_the_cpus_text(real_gpu, trained, capsys):
    texts = []
    for gpu in (real_gpu, -1):
        call(gentxt, "-m", trained, "-p", "the owl", "--length", 30, "--seed", 1, "--gpu", gpu)
        texts.append(capsys.readouterr().out)
    assert texts[0] == texts[1] and texts[0].startswith("the owl ")


@pytest.mark.parametrize("flags", [[], ["--stream"]], ids=["sentences", "stream"])
def test_scoring_gives_the_cpus_scores(flags, real_gpu, trained, text_file, capsys):
    scores = []
    for gpu in (real_gpu, -1):
        call(score_text, "-m", trained, text_file, "--json", *flags, "--gpu", gpu)
        lines = capsys.readouterr().out.splitlines()
        scores.append([json.loads(line)["log_prob"] for line in lines])
    assert len(scores[0]) == (1 if flags else 300)
    assert_allclose(*scores, rtol=1e-4)


def test_tf32_does_not_send_training_step_by_step(real_gpu, cupy, request):
    linalg = cupy._core._routines_linalg
    own = linalg.get_compute_type("f")
    request.addfinalizer(lambda: linalg.set_compute_type("f", own))
    linalg.set_compute_type("f", linalg.COMPUTE_TYPE_TF32)  # what CUPY_TF32=1 does
    assert disagreement(untrained(net.RNNLM, 9, 2).to_device(device.select(real_gpu))) == ""
    assert linalg.get_compute_type("f") == linalg.COMPUTE_TYPE_TF32


def test_mixed_means_tf32_while_it_trains(real_gpu, cupy, short_text, tmp_path, monkeypatch):
    linalg, kinds = cupy._core._routines_linalg, set()
    own = linalg.get_compute_type("f")
    after_each_window(monkeypatch, lambda *_: kinds.add(linalg.get_compute_type("f")))
    train(*TINY, "-e", 1, "--data", short_text, "--out", tmp_path, "--gpu", real_gpu, "--mixed")
    assert kinds == {linalg.COMPUTE_TYPE_TF32} and linalg.get_compute_type("f") == own


def test_a_numpy_array_in_the_device_code_is_caught(real_gpu, monkeypatch):
    """Device memory is host memory on the emulator, but CuPy must still tell the two apart."""
    monkeypatch.setattr(window, "product", lambda a, b, bias=0: a @ b + np.zeros(b.shape[1], "f"))
    model = untrained(net.RNNLM, 9, 2).to_device(device.select(real_gpu))
    assert "cannot be compared with forward_one_step (TypeError" in disagreement(model)
