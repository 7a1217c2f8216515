"""Evaluation and score_text.py, against forward_one_step fed one word at a time."""

import itertools
import json
import subprocess
from unittest import mock

import numpy as np
import pytest
from helpers import call, read_log, refusal, start, story, train
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import net
import score_text
import train_ptb
from rnnlm.fast import columns, prefixes


@pytest.fixture(scope="module")
def path(trained):
    return trained / "model.npz"


def one_by_one(model, ids):
    """The 2015 evaluation, as train_ptb.py has it."""
    with mock.patch.object(model, "stepwise", True):
        return train_ptb.evaluate(model, ids)


@pytest.mark.parametrize("stretch", [1, 7, 35])
def test_101_tokens_are_100_predictions_in_any_stretch(stretch, path, monkeypatch):
    model = net.load_model(path)
    monkeypatch.setattr(columns, "MOST_FLOATS", stretch * 16 * model.n_units)
    ids = model.vocab.encode(story(30).split()[:101])[0]
    found = columns.stream_log_probs(model, ids)
    assert found.shape == (100,)
    assert_allclose(found, one_by_one(model, ids), atol=1e-5)


@pytest.mark.parametrize("forget_bias", [0, 3, 30], ids=["forgets", "slowly", "never"])
def test_a_stream_read_in_columns_is_still_one_stream(forget_bias, path, gpu):
    models = [net.load_model(path, device) for device in (gpu, -1)]
    for model in models:
        model.l2_x.b.array[2::4] += forget_bias
        model.l2_h.W.array *= 0.1
        model.l2_x.b.array[1::4] -= 3  # small inputs, so that a long memory does not saturate
    ids = model.vocab.encode(story(420).split())[0]
    assert len(ids) > 5 * columns.LEAST_COLUMN
    assert_allclose(columns.stream_log_probs(models[0], ids), one_by_one(model, ids), atol=2e-4)


@given(st.lists(st.lists(st.sampled_from(["the", "dog", "a", "yak"]), max_size=12), max_size=9))
def test_a_sentence_scores_the_same_whatever_surrounds_it(path, gpu, sentences):
    on_cpu = net.load_model(path)
    rows = score_text.score(net.load_model(path, gpu), map(" ".join, sentences))
    for words, row in zip(sentences, rows, strict=True):
        expected = one_by_one(on_cpu, on_cpu.vocab.encode(["<eos>", *words, "<eos>"])[0])
        expected -= np.log(len(on_cpu.vocab)) * np.array([w == "yak" for w in [*words, "<eos>"]])
        assert row.log_prob == pytest.approx(sum(expected), rel=1e-5)
        assert (row.tokens, row.unknown) == (len(words) + 1, words.count("yak"))
        assert row.perplexity == pytest.approx(np.exp(-np.mean(expected)), rel=1e-4)


def test_long_sentences_small_batches_and_single_steps_score_alike(path, monkeypatch):
    model, lines = net.load_model(path), story(40).splitlines()
    expected = [row.log_prob for row in score_text.score(model, lines)]
    monkeypatch.setattr(prefixes, "LONG_SENTENCE", 7)
    monkeypatch.setattr(columns, "MOST_FLOATS", 3 * 16 * model.n_units)
    for stepwise in (False, True):
        model.stepwise = stepwise
        assert_allclose([row.log_prob for row in score_text.score(model, lines)], expected, 1e-5)


def test_a_uniform_model_has_the_vocabulary_size_as_perplexity(path):
    model = net.load_model(path)
    model.l3.W.array[...] = model.l3.b.array[...] = 0
    for row in (*score_text.score(model, ["a dog"]), score_text.score_stream(model, ["a dog"])):
        assert row.perplexity == pytest.approx(len(model.vocab))


def test_scores_come_before_all_input_is_read(path, monkeypatch):
    monkeypatch.setattr(score_text, "CHUNK_TOKENS", 30)
    lines = itertools.chain(["the dog"] * 30, iter(lambda: 1 / 0, None))
    assert len(list(itertools.islice(score_text.score(net.load_model(path), lines), 25))) == 25


def test_row_n_is_line_n_and_no_seed_matters(path, tmp_path, capsys):
    (tmp_path / "in.txt").write_bytes("\ufeffthe dog\r\n\r\n猫 a\x0cb\r\nthe dog".encode())
    outputs = []
    for seed, flags in enumerate([[], [], ["--json"]]):
        np.random.seed(seed)
        call(score_text, "-m", path, tmp_path / "in.txt", *flags)
        outputs.append(capsys.readouterr().out.splitlines())
    assert outputs[0] == outputs[1]
    header, *rows = (line.split("\t") for line in outputs[0])
    assert header == ["log_prob", "tokens", "unknown", "perplexity"]
    assert [row[1:3] for row in rows] == [["3", "0"], ["1", "0"], ["4", "2"], ["3", "0"]]
    tokens, log_probs = zip(*json.loads(outputs[2][2])["token_log_probs"], strict=True)
    assert tokens == ("猫", "a", "b", "<eos>") and "猫" in outputs[2][2]
    assert sum(log_probs) == pytest.approx(float(rows[2][0]))


def test_stream_reproduces_the_test_perplexity(excerpt, tmp_path, capsys):
    train("--data", excerpt, "-u", 8, "-e", 1, "--seed", 1, "-o", tmp_path)
    capsys.readouterr()
    call(score_text, "-m", tmp_path / "model.npz", "--stream", "--json", excerpt / "test.txt")
    expected = read_log(tmp_path / "log.jsonl")[-1]["test_perplexity"]
    assert json.loads(capsys.readouterr().out)["perplexity"] == expected


def test_unreadable_input(path, tmp_path, capsys):
    assert "No such file" in refusal(score_text, "-m", path, tmp_path / "in.txt")
    (tmp_path / "in.txt").write_text("犬", encoding="shift_jis")
    assert "--encoding" in refusal(score_text, "-m", path, tmp_path / "in.txt")
    (tmp_path / "in.txt").write_text("\n")
    assert "no text" in refusal(score_text, "-m", path, tmp_path / "in.txt", "--stream")
    assert not capsys.readouterr().out


def test_standard_input_and_a_quiet_end_in_a_pipe(path):
    with start("score_text.py", "-m", path, stdin=subprocess.PIPE) as process:
        process.stdin.write("the dog\n" * 10_000)
        process.stdin.close()
        assert process.stdout.readline().startswith("log_prob")
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == 0
