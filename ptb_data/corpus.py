"""PTB, a folder or a single file -> three splits of ids and their vocabulary."""

import dataclasses
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptb_data import files, ptb
from ptb_data.files import SPLITS
from ptb_data.messages import InputError, say
from ptb_data.text import EOS, UNK, UNSPACED_SCRIPTS, Tokenizer
from ptb_data.vocabulary import Vocabulary, choose_tokens


class Split(NamedTuple):
    ids: np.ndarray  # int32
    unknown: np.ndarray  # bool: this token is not in the vocabulary and has the id of <unk>


class Corpus(NamedTuple):
    vocab: Vocabulary
    train: Split
    valid: Split
    test: Split
    prepared: bool  # the training text contains <unk>, as PTB and WikiText do; else it is raw
    min_count: int

    def checksum(self) -> str:
        """Equal for two corpora when a model cannot tell them apart."""
        digest = hashlib.sha256("\n".join(self.vocab.tokens).encode())
        for split in (self.train, self.valid, self.test):
            digest.update(hashlib.sha256(split.ids.data).digest())
        return digest.hexdigest()

    def frequencies(self) -> np.ndarray:
        """Each token's share of the training text. One that is not there counts once."""
        return np.bincount(self.train.ids, minlength=len(self.vocab)).clip(1) / len(self.train.ids)


def load_corpus(
    path: str | Path | None = None,
    encoding: str = "utf-8",
    known: Sequence[str] = (),
    max_vocab: int = 0,
    min_count: int | None = None,
    **cutting: Any,
) -> Corpus:
    """PTB if `path` is None. One text is cut 90 : 5 : 5. A `max_vocab` of 0 is no limit.

    The vocabulary starts with `known`. `cutting` has fields of Tokenizer; those left out, and
    `min_count`, follow from the kind of text.
    """
    groups = [] if path is None else files.find_files(Path(path))
    texts = [files.read_text(group, encoding) for group in groups] or [*map(ptb.ptb_text, SPLITS)]
    for name, (file, *_), text in zip(SPLITS, groups, texts, strict=False):
        if file.name == f"ptb.{name}.txt" and not ptb.is_ptb(name, text.encode()):
            say(f"note: {file} lacks PTB's SHA-256 checksum, so reference figures do not apply")

    train_end = _cuts(len(texts[0]))[0] if len(texts) == 1 else None
    spellings = UNK, " ".join(UNK)  # the latter in ptb.char.train.txt
    prepared = any(texts[0].find(unk, 0, train_end) >= 0 for unk in spellings)
    kind = cutting.get("tokens", "word" if prepared else "prose")
    wikitext = bool(groups) and groups[0][0].name.startswith("wiki.train.")
    layout = wikitext or (kind == "char" and not prepared)  # WikiText's counts have its empty lines
    tokenizer = Tokenizer(**{"tokens": kind, "layout": layout} | cutting)

    numbers: dict[str, int] = defaultdict(itertools.count().__next__)  # the next free index
    streams = map(tokenizer.stream, texts)
    parts = [np.fromiter(map(numbers.__getitem__, stream), np.int32) for stream in streams]
    if len(parts) == 1:
        parts = np.split(parts[0], _cuts(len(parts[0])))
    if prepared and kind == "word" and "ptb_spelling" not in cutting:
        tokenizer = dataclasses.replace(tokenizer, ptb_spelling=ptb.all_from_ptb(numbers))

    tokens = list(numbers)
    counts = np.bincount(parts[0])  # the training part's tokens have the first numbers
    train_tokens = tokens[: len(counts)]
    if kind in ("word", "prose"):
        _check_spaced(path, train_tokens, counts)
    if min_count is None:
        # Words seen once stand in for those never seen, unless they are most of the text.
        words = len(parts[0]) - np.count_nonzero(parts[0] == numbers.get(EOS))
        min_count = 1 if prepared or np.count_nonzero(counts == 1) > words / 2 else 2
    vocab = Vocabulary(choose_tokens(train_tokens, counts, max_vocab, min_count, known), tokenizer)
    ids, unknown = vocab.encode(tokens)
    train, valid, test = splits = [Split(ids[part], unknown[part]) for part in parts]
    for name, split in zip(SPLITS, splits, strict=True):
        if (split.unknown | (split.ids == vocab.eos)).all() or len(split.ids) < 2:
            raise InputError(
                f"the {name} split of {path} is empty, or has no word that training has; "
                "add text, or if words do not repeat, use --tokens char"
            )
    vocab.unk_count = int(np.count_nonzero(train.ids == vocab.unk))
    vocab.train_tokens = len(train.ids)
    return Corpus(vocab, train, valid, test, prepared, min_count)


def _cuts(length: int) -> list[int]:
    """Where the training and the validation part of a single text end."""
    return [length * 18 // 20, length * 19 // 20]


def _check_spaced(path: str | Path | None, tokens: list[str], counts: np.ndarray) -> None:
    """Refuse text whose "words" are clauses: Japanese words average under two characters."""
    lengths = np.array([0 if token == EOS else len(token) for token in tokens])
    unspaced = np.where([bool(UNSPACED_SCRIPTS.search(token)) for token in tokens], counts, 0)
    if unspaced @ lengths > max(counts @ lengths / 2, 3.5 * unspaced.sum()):
        raise InputError(f"{path} has no spaces between words; use --tokens mecab or --tokens char")
