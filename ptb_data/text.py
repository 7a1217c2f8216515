"""Files -> lines -> tokens, and tokens back to text."""

import functools
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

EOS = "<eos>"
UNK = "<unk>"


class InputError(ValueError):
    """Something that the user can put right. Commands print it as one line."""


def read_lines(path: Path | None, encoding: str) -> Iterator[str]:
    """The lines of a file, or of standard input if `path` is None."""
    try:
        with open(path or sys.stdin.fileno(), encoding=encoding, closefd=bool(path)) as file:
            for line in file:
                if "\0" in line:  # UTF-16 without a BOM decodes as UTF-8 full of NULs
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise InputError(
            f"{path or 'standard input'} is not {encoding} text; "
            "name its encoding with --encoding (such as cp932, utf-16 or latin-1)"
        ) from None


@functools.cache
def _tagger() -> Any:
    try:
        import fugashi
        import unidic_lite
    except ImportError:
        raise InputError("mecab tokens need: pip install fugashi unidic-lite") from None
    # Named outright: another dictionary on the machine would cut words differently.
    return fugashi.GenericTagger(f'-d "{unidic_lite.DICDIR}" -r "{unidic_lite.DICDIR}/mecabrc"')


def _split_chars(line: str) -> list[str]:
    return list(" ".join(line.split()))


def _split_mecab(line: str) -> list[str]:
    # MeCab crashes on very long input, so it gets pieces that end at a full stop or a space.
    pieces = re.findall(r".{1,2000}(?:[。 ]|$)|.{2000}", " ".join(line.split()))
    return [word.surface for piece in pieces for word in _tagger()(piece)]


TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "word": str.split,
    "char": _split_chars,
    "mecab": _split_mecab,
}


def tokenize(line: str, tokenizer: str) -> list[str]:
    return TOKENIZERS[tokenizer](unicodedata.normalize("NFC", line.replace("\ufeff", "")))


def token_stream(lines: Iterable[str], tokenizer: str) -> Iterator[str]:
    """The tokens of all lines that have any, with <eos> after each line."""
    for line in lines:
        if tokens := tokenize(line, tokenizer):
            yield from tokens
            yield EOS


def join(tokens: Iterable[str], tokenizer: str) -> Iterator[str]:
    """A piece of text per token, with a space before it where the tokenizer took one out."""
    previous = EOS
    for token in tokens:
        edge = previous[-1] + token[0]
        latin = tokenizer == "mecab" and edge.isascii() and edge.isalnum()
        spaced = previous != EOS and (tokenizer == "word" or latin)
        yield "\n" if token == EOS else " " * spaced + token
        previous = token
