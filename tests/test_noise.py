"""Word dropout, weight dropout and the sampled softmax."""

import dataclasses
import signal

import numpy as np
import pytest
from helpers import CALM, TINY, after_each_window, assert_same_run, numbers, train, untrained
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import net
from rnnlm import noise
from rnnlm.compat import L, chainer
from rnnlm.fast.agreement import observe
from rnnlm.fast.window import quick_mask
from rnnlm.recipes import Recipe

NOISE = "--word-dropout", 0.1, "--weight-dropout", 0.2, "--sampled", 50, "--sharpen", 1.1


def zipf(K):
    return 1 / np.arange(1, K + 1)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 100))
def test_a_sample_has_every_target_and_a_steady_size(K, n, n_targets):
    np.random.seed(K)
    targets = np.random.randint(K, size=(n_targets, 1))
    words, offsets = noise.sample_words(zipf(K), targets, n)
    assert np.isin(targets, words).all() and not offsets[words.searchsorted(targets)].any()
    size, distinct = len(words), len(np.unique(targets))
    assert size == min(K, n) if 2 * distinct <= n else size >= min(K, distinct * 3 // 2)


def test_on_average_each_word_counts_once_in_the_softmax():
    np.random.seed(0)
    counts = np.zeros(40)
    for _ in range(20_000):
        words, offsets = noise.sample_words(zipf(40), np.array([3, 30]), 12)
        counts[words] += np.exp(offsets)
    assert_allclose(counts / 20_000, 1, atol=0.08)


def test_a_mask_has_its_rate_and_scale():
    np.random.seed(0)
    first, second = (quick_mask(np, (333, 301), 0.2) for _ in range(2))
    assert np.unique(first).tolist() == [0, 1.25] and first.dtype == np.float32
    assert (first.mean(), (first * second).mean()) == pytest.approx((1, 1), abs=0.01)


@pytest.mark.parametrize("tied", [False, True])
def test_a_sampled_softmax_is_the_full_one_without_the_other_words(tied):
    ids = np.random.RandomState(0).randint(200, size=(5, 3), dtype=np.int32)
    np.random.seed(0)
    model = net.RNNLM(200, 6, 0.3, tied)
    words, offsets = model.l3.sample = noise.sample_words(zipf(200), ids[1:], 40)
    by_window = observe(model, False, ids, 1, 1)
    added, l3 = np.full(200, -np.inf, np.float32), model.l3.forward
    added[words] = offsets
    model.l3.forward = lambda h: l3(h) + added if chainer.config.train else l3(h)
    by_step = observe(model, True, ids, 1, 1)
    assert np.count_nonzero(by_step["the gradient of l3/b"]) == 40
    for name, array in by_step.items():
        assert_allclose(by_window[name], array, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(("network", "recurrent"), [(net.RNNLM, "l2_h"), (net.SimpleRNN, "W")])
def test_the_true_weights_come_back_and_dropped_ones_get_no_gradient(network, recurrent):
    np.random.seed(0)
    model = untrained(network, 90, 20, 0)
    model.recipe = dataclasses.replace(model.recipe, weight_dropout=0.5, sampled=20)
    before, words = [id(param) for param in model.params()], np.arange(12).reshape(4, 3)
    with noise.noisy_links(model, zipf(90), words[1:]):
        dropped = model[recurrent].W.array == 0
        _, loss = model.forward_window(words[:-1], words[1:], model.make_initial_state(3))
    loss.backward()
    assert [id(param) for param in model.params()] == before and 0.4 < dropped.mean() < 0.6
    np.testing.assert_equal(model[recurrent].W.grad == 0, dropped)


@pytest.mark.parametrize("tied", [False, True])
def test_scores_are_sharper_in_training_only(tied):
    model = untrained(net.RNNLM, 30, 8, 0, tied)
    model.recipe = dataclasses.replace(model.recipe, sharpen=2)
    words = np.arange(12).reshape(4, 3)

    def above_bias():
        _, y = model.forward_window(words, None, model.make_initial_state(3))
        return y.array - model.l3.b.array

    with noise.noisy_links(model, zipf(30), words):
        in_training = above_bias()
    assert np.abs(in_training).max() > 1e-3
    assert_allclose(in_training, 2 * above_bias(), atol=1e-6)


def test_weight_dropout_leaves_a_link_that_is_not_linear():
    model = net.RNNLM(30, 8)
    model.recipe = Recipe(weight_dropout=0.5)
    with model.init_scope():
        model.norm_h = L.LayerNormalization(8)
    with noise.noisy_links(model, zipf(30), np.zeros((2, 2), np.int32)):
        assert (model.l1_h.W.array == 0).any() and model.norm_h.gamma.array.all()


@pytest.mark.parametrize("optimizer", ["sgd", "muon"])
def test_both_strides_and_a_resumed_run_draw_the_same(optimizer, excerpt, tmp_path, monkeypatch):
    flags = *TINY, *CALM, *NOISE, "--tied", "--optimizer", optimizer, "-e", 1, "--data", excerpt
    train(*flags, "--out", tmp_path / "window")
    train(*flags, "--out", tmp_path / "steps", "--stepwise")
    train(*flags, "--out", tmp_path / "full", "--sampled", 0)
    window, steps, full = (
        numbers(tmp_path / name)[-1]["test_perplexity"] for name in ("window", "steps", "full")
    )
    assert full == pytest.approx(steps, rel=1e-4) and window != full
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        after_each_window(patch, lambda *_: signal.raise_signal(signal.SIGTERM))
        train(*flags, "--out", tmp_path / "broken")
    train("--resume", tmp_path / "broken")
    assert_same_run(tmp_path / "broken", tmp_path / "window")
