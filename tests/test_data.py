"""Text as people save it -> ids."""

import subprocess
import sys
import unicodedata

import numpy as np
import pytest
import treebank
from helpers import ROOT, TINY, read_log, story, train
from hypothesis import given
from hypothesis import strategies as st

from ptb_data import InputError, batch_window, corpus, load_corpus, text

ACCENTED = "café が 好き\nb c\n"


@pytest.fixture
def load(tmp_path):
    def load(train, valid=None, **options):
        for split, content in {"train": train, "valid": valid or train, "test": train}.items():
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / f"{split}.txt").write_bytes(data)
        return load_corpus(tmp_path, **options)

    return load


def tokens(loaded, split="train"):
    return [loaded.vocab.tokens[i] for i in getattr(loaded, split).ids]


def test_each_line_ends_with_eos(load):
    loaded = load("a b\nc d\n")
    assert tokens(loaded) == ["a", "b", "<eos>", "c", "d", "<eos>"]
    assert loaded.vocab.tokens == ["a", "b", "<eos>", "c", "d", "<unk>"]
    assert loaded.train.ids.dtype == np.int32


@pytest.mark.parametrize("tokenizer", text.TOKENIZERS)
@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + ACCENTED, ACCENTED.replace("\n", "\r\n"), ACCENTED.replace("\n", "\r"),
     ACCENTED.replace(" ", "\t"), ACCENTED.replace(" ", "\u3000"), ACCENTED.replace("\n", "\n \n"),
     ACCENTED[:-1], unicodedata.normalize("NFD", ACCENTED)],
    ids=["bom", "crlf", "cr", "tabs", "wide space", "empty lines", "no last newline", "nfd"],
)  # fmt: skip
def test_however_it_is_saved_the_tokens_are_the_same(saved, tokenizer, load):
    assert tokens(load(saved, tokenizer=tokenizer)) == tokens(load(ACCENTED, tokenizer=tokenizer))


@pytest.mark.parametrize(
    ("content", "encoding"),
    [("犬 と 猫\n", "shift_jis"), ("犬 と 猫\n", "utf-16"), ("a b\n", "utf-16-le")],
)
def test_another_encoding_must_be_named(content, encoding, load):
    with pytest.raises(InputError, match=r"train\.txt.*--encoding"):
        load(content.encode(encoding))
    assert load(content.encode(encoding), encoding=encoding).checksum() == load(content).checksum()


def test_unspaced_japanese(load):
    line = "犬と猫と狐が好き\n"
    with pytest.raises(InputError, match="--tokens"):
        load(line)
    assert load(line, tokenizer="mecab").train.ids.tolist() == [0, 1, 2, 1, 3, 4, 5, 6]
    assert tokens(load(line, tokenizer="char")) == [*line[:-1], "<eos>"]


@pytest.mark.parametrize("tokenizer", text.TOKENIZERS)
def test_tokens_join_into_their_text(tokenizer):
    written = "犬と猫が好き。\nthe old dog\n"
    stream = text.token_stream(written.splitlines(), tokenizer)
    assert "".join(text.join(stream, tokenizer)) == written


@given(st.text("犬と猫。 a", min_size=1, max_size=30))
def test_mecab_loses_nothing_of_a_long_line(unit):
    line = unit * (5000 // len(unit))
    assert "".join(text.tokenize(line, "mecab")) == line.replace(" ", "")


def test_a_word_outside_the_training_split_is_unknown(tmp_path, load, capsys):
    known = load(story(50)).vocab.tokens
    loaded = load(story(50), valid="the yak sees a dog\n")
    assert loaded.vocab.tokens == known
    assert tokens(loaded, "valid")[:3] == ["the", "<unk>", "sees"]
    train(*TINY, "--data", tmp_path, "--epoch", 1, "--out", tmp_path / "out")
    assert "(20.00% of tokens unknown; " in capsys.readouterr().out
    record = read_log(tmp_path / "out" / "log.jsonl")[0]
    assert record["validation_perplexity_known"] < record["validation_perplexity"]


def test_vocabulary_limits(load):
    content = "c a a b a b d\n"
    assert load(content, max_vocab=4).vocab.tokens == ["a", "b", "<eos>", "<unk>"]
    limited = load(content, min_count=3)
    assert limited.vocab.tokens == ["a", "<eos>", "<unk>"]
    assert limited.train.unknown.sum() == 4


def test_a_single_file_is_cut_into_contiguous_parts(tmp_path):
    (tmp_path / "all.txt").write_text("a " * 180 + "b " * 10 + "a " * 9)
    loaded = load_corpus(tmp_path / "all.txt")
    assert tokens(loaded) == ["a"] * 180 and tokens(loaded, "valid") == ["<unk>"] * 10
    assert tokens(loaded, "test") == ["a"] * 9 + ["<eos>"]


def test_one_line_of_50_megabytes(tmp_path):
    (tmp_path / "line.txt").write_text("abcdefghijklmnopqrstuvwx " * 2_000_000)
    assert len(load_corpus(tmp_path / "line.txt").train.ids) == 1_800_000


def test_missing_empty_and_oversized_splits(tmp_path, load, monkeypatch):
    with pytest.raises(InputError, match=r"needs train\.txt"):
        load_corpus(tmp_path)
    with pytest.raises(InputError, match="valid split .* is empty"):
        load("a b\n", valid="\n \n")
    with pytest.raises(InputError, match="train split .* is empty"):
        load("", valid="a b\n")
    monkeypatch.setattr(corpus, "MAX_FILE_BYTES", 3)
    with pytest.raises(InputError, match="over the limit"):
        load("a b\n")


def test_ptb_written_out_is_ptb_and_a_changed_byte_is_noticed(tmp_path, monkeypatch, capsys):
    ptb = load_corpus()
    assert [len(split.ids) for split in ptb[1:]] == [929_589, 73_760, 82_430]
    subprocess.run([sys.executable, "-m", "ptb_data", tmp_path], cwd=ROOT, check=True)
    assert load_corpus(tmp_path).checksum() == ptb.checksum() and not capsys.readouterr().err

    changed = treebank.penn["valid"].replace("a", "b", 1)
    (tmp_path / "ptb.valid.txt").write_text(changed)
    load_corpus(tmp_path)
    assert "ptb.valid.txt lacks PTB's SHA-256 checksum" in capsys.readouterr().err
    monkeypatch.setitem(treebank.penn, "valid", changed)
    with pytest.raises(InputError, match="checksum"):
        load_corpus()


@given(n=st.integers(9, 99), B=st.integers(1, 9), start=st.integers(0, 300), T=st.integers(1, 20))
def test_batches_follow_the_2015_formula(n, B, start, T):
    x, y = batch_window(np.arange(n), B, start, start + T)
    expected = [[(n // B * j + i) % n for j in range(B)] for i in range(start, start + T)]
    assert x.tolist() == expected and (y == (x + 1) % n).all()
