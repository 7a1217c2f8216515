"""PTB, a folder or a single file -> three splits of ids and their vocabulary."""

import hashlib
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ptb_data.ptb import is_ptb, ptb_text
from ptb_data.text import EOS, InputError, read_lines, token_stream
from ptb_data.vocabulary import Vocabulary, choose_vocabulary

SPLITS = ("train", "valid", "test")
MAX_FILE_BYTES = 500_000_000
UNSPACED_SCRIPTS = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana, kanji


class Split(NamedTuple):
    ids: np.ndarray  # int32
    unknown: np.ndarray  # bool: this token is not in the vocabulary and has the id of <unk>


class Corpus(NamedTuple):
    vocab: Vocabulary
    train: Split
    valid: Split
    test: Split

    def checksum(self) -> str:
        """Equal for two corpora when a model cannot tell them apart."""
        digest = hashlib.sha256("\n".join(self.vocab.tokens).encode())
        for split in (self.train, self.valid, self.test):
            digest.update(hashlib.sha256(split.ids.data).digest())
        return digest.hexdigest()


def load_corpus(
    path: Path | None = None,
    tokenizer: str = "word",
    encoding: str = "utf-8",
    max_vocab: int = 0,
    min_count: int = 1,
) -> Corpus:
    """PTB if `path` is None. A single file is cut 90 : 5 : 5. A `max_vocab` of 0 is no limit."""
    numbers: dict[str, int] = defaultdict(itertools.count().__next__)  # the next free index

    def number(lines: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(numbers.__getitem__, token_stream(lines, tokenizer)), np.int32)

    if path is None:
        parts = [number(ptb_text(split).splitlines()) for split in SPLITS]
    elif path.is_dir():
        files = [_find_split(path, split) for split in SPLITS]
        parts = [number(read_lines(file, encoding)) for file in files]
    else:
        whole = number(read_lines(_check_size(path), encoding))
        parts = np.split(whole, [len(whole) * 18 // 20, len(whole) * 19 // 20])

    tokens = list(numbers)
    counts = np.bincount(parts[0])  # the training part's tokens have the first numbers
    train_tokens = tokens[: len(counts)]
    if tokenizer == "word":
        _check_spaced(path, train_tokens, counts)
    for split, part in zip(SPLITS, parts, strict=True):
        if len(part) < 2:
            raise InputError(
                f"the {split} split of {path} is empty or too short: each split needs "
                "at least 2 tokens, and a single file at least 40"
            )
    vocab = choose_vocabulary(train_tokens, counts, tokenizer, max_vocab, min_count)
    ids, unknown = vocab.encode(tokens)
    return Corpus(vocab, *(Split(ids[part], unknown[part]) for part in parts))


def _find_split(folder: Path, split: str) -> Path:
    plain, ptb = folder / f"{split}.txt", folder / f"ptb.{split}.txt"
    if plain.exists():
        return _check_size(plain)
    if not ptb.exists():
        raise InputError(f"{folder} needs {plain.name} (or {ptb.name})")
    if not is_ptb(split, _check_size(ptb).read_bytes()):
        print(
            f"note: {ptb} lacks PTB's SHA-256 checksum, so reference perplexities do not apply",
            file=sys.stderr,
        )
    return ptb


def _check_size(file: Path) -> Path:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{file} is over the limit of {MAX_FILE_BYTES // 10**6} MB for a file")
    return file


def _check_spaced(path: Path | None, tokens: list[str], counts: np.ndarray) -> None:
    """Refuse text whose "words" are clauses: Japanese words average under two characters."""
    lengths = np.array([len(token) * (token != EOS) for token in tokens])
    unspaced = counts * [bool(UNSPACED_SCRIPTS.search(token)) for token in tokens]
    if unspaced @ lengths > max(counts @ lengths / 2, 4.5 * unspaced.sum()):
        raise InputError(f"{path} has no spaces between words; use --tokens mecab or --tokens char")
