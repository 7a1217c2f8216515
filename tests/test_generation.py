import os

import numpy as np
import pytest
from helpers import TINY, call, needs_mecab, refusal, start, story, train

import gentxt
import net
import score_text


@pytest.fixture
def write(trained, capsys):
    def write(*flags):
        capsys.readouterr()
        call(gentxt, "--model", trained / "model.npz", *flags)
        return capsys.readouterr()

    return write


def test_a_seed_repeats_and_greedy_needs_none(write, gpu):
    first, same, other = (write("--seed", seed, "--gpu", gpu).out for seed in (1, 1, 2))
    assert first == same != other
    assert "\n" in first.strip() and "<eos>" not in first and "\n " not in first
    assert write("--sample", 0, "-s", 1, "--gpu", gpu) == write("--top-k", 1, "-s", 2)


def test_greedy_takes_the_word_that_scores_best_after_the_prompt(trained):
    model = net.load_model(trained / "model.npz")
    for prompt in ("", "the", "the dog sees", "the dog sees a hen and"):
        lines = [f"{prompt} {token}" for token in model.vocab.tokens]
        best = max(score_text.score(model, lines), key=lambda row: row.token_log_probs[-2][1])
        written = "".join(gentxt.generate(model, prompt, length=1, top_k=1))
        assert written.split() == [token for token, _ in best.token_log_probs[:-1]]


def test_without_a_length_a_few_whole_lines_are_written(trained):
    model = net.load_model(trained)
    text = "".join(gentxt.generate(model, seed=1))
    assert text.endswith("\n") and 3 <= text.count("\n") < 15
    assert len(list(gentxt.generate(model, length=np.int64(5), seed=np.int64(1)))) == 5
    model.l3.b.array[model.vocab.eos] = -99
    assert len(list(gentxt.generate(model, seed=1))) == 1000  # it would never end its line


def test_prompts(write):
    assert write("-p", "", "--length", 0).out == ""
    assert write("-p", story(200), "--length", 1, "--sample", 0).out == story(200) + "the\n"
    out, err = write("-p", "the yak gnu yak", "--length", 3)
    assert out.startswith("the yak gnu yak") and err.endswith(": yak gnu\n")


@pytest.mark.parametrize(
    ("flags", "read"), [([], "  a dog\n\n the  "), (["--no-layout"], "a dog\nthe ")]
)
def test_a_char_model_reads_the_prompts_spaces(flags, read, text_file, tmp_path):
    train(*TINY, "--data", text_file, "--tokens", "char", *flags, "-e", 1, "-o", tmp_path)
    model = net.load_model(tmp_path / "model.npz")
    assert "".join(gentxt.generate(model, "  a dog\r\n\n the  ", length=0)) == read


def test_unk_is_drawn_only_if_asked_for(trained):
    model = net.load_model(trained / "model.npz")
    model.l3.b.array[model.vocab.unk] = 50
    assert "<unk>" not in "".join(gentxt.generate(model, seed=1))
    assert "<unk>" in "".join(gentxt.generate(model, seed=1, allow_unk=True))


@pytest.mark.parametrize(
    ("temperature", "top_k", "weights"),
    [(1, 0, [1, 4, 2, 3]), (0.5, 9, [1, 16, 4, 9]), (1, 2, [0, 4, 0, 3]), (1e-9, 0, [0, 1, 0, 0])],
)
def test_words_are_drawn_by_their_probabilities(temperature, top_k, weights):
    random = np.random.default_rng(0)
    drawn = [gentxt.draw(np.log([1, 4, 2, 3]), temperature, top_k, random) for _ in range(4000)]
    shares = np.bincount(drawn, minlength=4) / len(drawn)
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.025)


@pytest.mark.parametrize("bad", ["--length=-1", "--temperature=0", "--top-k=-1", "--seed=-1"])
def test_a_flag_out_of_range_is_named(bad, trained):
    assert bad.split("=")[0] in refusal(gentxt, "-m", trained / "model.npz", bad)


@needs_mecab
def test_japanese_under_an_ascii_locale(tmp_path):
    (tmp_path / "ja.txt").write_text("犬と猫と狐が好き\n" * 200, encoding="utf-8")
    train(*TINY, "--data", tmp_path / "ja.txt", "--tokens", "mecab", "-e", 3, "-o", tmp_path)
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = "-m", tmp_path / "model.npz", "-p", "犬と猫と狐", "--length", 3, "--sample", 0
    assert start("gentxt.py", *flags, env=env).communicate() == ("犬と猫と狐が好き\n", "")


def test_words_appear_as_they_are_drawn_and_a_closed_pipe_ends_quietly(trained):
    with start("gentxt.py", "-m", trained / "model.npz", "--length", 10**9) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""
    assert process.returncode == 0
