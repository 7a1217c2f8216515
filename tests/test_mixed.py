"""--mixed: its products against float32's, and the commands that use them."""

import gc
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import (
    CALM,
    TINY,
    after_each_window,
    assert_same_run,
    call,
    numbers,
    refusal,
    start,
    story,
    train,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose

import gentxt
import net
import score_text
import train_ptb
from ptb_data import InputError, load_corpus
from rnnlm.fast import columns, onednn, products
from rnnlm.fast.agreement import observe
from rnnlm.recipes import Recipe

WIDE = *TINY, *CALM, "-u", 64, "--init-range", 0.2, "-e", 2  # narrower matrices stay in float32


@pytest.fixture(scope="module")
def bfloat16():
    """On a processor without it, NumPy does the rounding and oneDNN all the rest in float32."""

    def rounding(form, pack, copying=onednn._rounding):
        def round_and_copy(array):
            span = sum((n - 1) * stride for n, stride in zip(*form, strict=True)) // 4 + 1
            alike = as_strided(np.empty(span, np.float32), *form)
            alike[...] = rounded(array)
            return copy(alike)

        copy = copying(form, pack)
        return round_and_copy

    with pytest.MonkeyPatch.context() as patch:
        try:
            onednn.library()
        except InputError as error:
            if "AVX512" not in str(error):
                pytest.skip(str(error))
            patch.setattr(onednn, "AVX512_BF16", 0)
            patch.setattr(onednn, "BFLOAT16", onednn.FLOAT32)
            patch.setattr(onednn, "_rounding", rounding)
        yield
    onednn.library.cache_clear()
    onednn._kept.cache_clear()


@pytest.fixture(scope="module")
def run(bfloat16, text_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("mixed")
    train(*WIDE, "--data", text_file, "--mixed", "--out", out)
    return out


def rounded(x):
    """To the nearest bfloat16, and to the even one at a tie."""
    bits = x.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32).astype(np.float64)


def total(model):
    return sum(row.log_prob for row in score_text.score(model, story(20).splitlines()))


sides, layouts = st.integers(64, 300), st.sampled_from(["rows", "columns", "part"])


@given(st.integers(1, 200), sides, sides, layouts, layouts, st.booleans())
def test_factors_are_rounded_and_sums_are_not(bfloat16, M, depth, N, of_a, of_b, has_bias):
    def matrix(rows, columns, layout):
        wide = random.standard_normal((rows + 1, columns + 3), np.float32)[1:, 3:]
        return {"rows": wide.copy(), "columns": wide.copy("F"), "part": wide}[layout]

    random = np.random.default_rng(M)
    a, b = matrix(M, depth, of_a), matrix(depth, N, of_b)
    bias = random.standard_normal(N, np.float32) * has_bias
    with products.precision(np, True):
        found = products.product(a, b, bias if has_bias else None)
        repeated = products.repeated_product(b, M)(a, 0)
    once = rounded(a) @ rounded(b) if M > 1 else a @ b  # one row does not repay rounding b
    assert_allclose(found, once + bias, atol=1e-4)
    assert_allclose(repeated, rounded(a) @ rounded(b), atol=1e-4)
    assert_allclose(products.product(a, b), a.astype(float) @ b, atol=1e-4)


@pytest.mark.parametrize("network", [net.RNNLM, net.SimpleRNN])
def test_a_window_is_near_float32s(bfloat16, network):
    model, words = network(300, 390, 0), np.random.RandomState(0).randint(300, size=(5, 21))
    expected = observe(model, True, words, 0.05, 1)
    with products.precision(np, True):
        found = observe(model, False, words, 0.05, 1)
    assert np.abs(found["y"] - expected["y"]).max() > 1e-5
    for name, array in expected.items():  # bfloat16 has 8 bits
        assert_allclose(found[name], array, atol=4 / 2**8 * np.abs(array).max(), err_msg=name)


def test_training_is_near_float32s_and_resumes_exactly(run, text_file, tmp_path, monkeypatch):
    train(*WIDE, "--data", text_file, "--out", tmp_path / "plain")
    mixed, plain = (numbers(out)[-1]["test_perplexity"] for out in (run, tmp_path / "plain"))
    assert mixed == pytest.approx(plain, rel=0.02) and mixed != plain
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        after_each_window(patch, lambda *_: signal.raise_signal(signal.SIGTERM))
        train(*WIDE, "--data", text_file, "--mixed", "--out", tmp_path / "broken")
    train("--resume", tmp_path / "broken")
    assert_same_run(tmp_path / "broken", run)


@pytest.mark.parametrize("flags", [[], ["--stream"], ["--stream", "--cache"]])
def test_scores_move_by_under_a_thousandth(flags, run, text_file, capsys):
    totals = []
    for precision in ([], ["--mixed"]):
        call(score_text, "-m", run, text_file, *flags, *precision)
        rows = capsys.readouterr().out.splitlines()[1:]
        totals.append(sum(float(row.split()[0]) for row in rows))
    assert totals[1] == pytest.approx(totals[0], rel=1e-3) and totals[1] != totals[0]


def test_rounding_does_not_make_a_stream_be_read_in_order(bfloat16, text_file, monkeypatch):
    corpus, reads, read = load_corpus(text_file), [], columns._read
    model = net.new_model(Recipe(unit=256, init_range=0.15), corpus, mixed=True)
    ids = np.random.RandomState(0).randint(len(corpus.vocab), size=4000).astype(np.int32)
    monkeypatch.setattr(columns, "_read", lambda *a: reads.append(1) or read(*a))
    found = columns.stream_log_probs(model, ids)
    assert len(reads) < 2 * columns.LEGS
    _, expected = read(model, ids[:, None], model.make_initial_state(1))
    assert found.mean() == pytest.approx(expected.mean(), rel=1e-4)


def test_a_loaded_model_is_packed_once_and_cannot_go_stale(run, monkeypatch):
    packed, multiplier = [], onednn.multiplier
    monkeypatch.setattr(onednn, "multiplier", lambda *a: packed.append(1) or multiplier(*a))
    gc.collect()
    model, plain, kept = net.load_model(run, mixed=True), net.load_model(run), len(products._packed)
    texts = {"".join(gentxt.generate(m, length=30, seed=1)) for m in (model, model, plain)}
    assert len(texts) == 1 and len(packed) == 4
    assert total(model) == total(model) and len(packed) == 4
    with pytest.raises(ValueError, match="read-only"):
        model.l1_h.W.array[0] = 0
    del model
    gc.collect()
    assert len(products._packed) == kept


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_processes_score_alike(run):
    model = net.load_model(run, mixed=True)
    expected = total(model)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(total, [model] * 12)) == {expected}
    fork = multiprocessing.get_context("fork")
    answers = fork.Queue()
    fork.Process(target=lambda: answers.put(total(model)), daemon=True).start()
    assert answers.get(timeout=60) == pytest.approx(expected, rel=1e-4)


def test_going_step_by_step_says_that_it_is_in_float32(bfloat16, text_file, tmp_path, capsys):
    train(*TINY, "-e", 1, "--data", text_file, "--mixed", "--stepwise", "--out", tmp_path)
    assert capsys.readouterr().err.count("--mixed is ignored") == 1


def test_a_processor_without_bfloat16_is_refused(trained):
    env = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    with start("gentxt.py", "-m", trained, "--mixed", env=env) as process:
        out, err = process.communicate()
    assert process.returncode == 1 and not out
    assert err.startswith("error: --mixed needs") and err.count("\n") == 1


def test_a_missing_library_is_named_before_anything_is_written(trained, tmp_path, monkeypatch):
    def missing(name):
        raise OSError("no such file")

    monkeypatch.setattr(onednn, "library", onednn.library.__wrapped__)
    monkeypatch.setattr(onednn.ctypes, "PyDLL", missing)
    assert "pip install onednn" in refusal(train_ptb, "--mixed", "--out", tmp_path / "out")
    assert "pip install onednn" in refusal(score_text, "--mixed", "-m", trained)
    assert not (tmp_path / "out").exists()
