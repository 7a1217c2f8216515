"""Text -> tokens, and tokens back to text."""

import dataclasses
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ptb_data import markup, prose, ptb
from ptb_data.messages import InputError

EOS = "<eos>"
UNK = "<unk>"
KINDS = ("prose", "word", "char", "mecab")
LONG_LINE = 20_000  # characters: a longer one is cut a piece at a time, to save memory
UNSPACED_SCRIPTS = re.compile("[\u0e00-\u0e7f\u3005\u3040-\u30ff\u3400-\u9fff]")  # Thai, CJK


@dataclasses.dataclass(frozen=True)
class Tokenizer:
    """How a model's text is cut. Each field is a flag: see rnnlm/recipes.py."""

    tokens: str = "word"
    layout: bool = False
    markup: bool = False
    ptb_spelling: bool = False

    def cut(self, line: str) -> Iterable[str]:
        line = unicodedata.normalize("NFC", line.rstrip("\r\n").replace("\ufeff", ""))
        if not self.markup:
            line = markup.without_annotations(line)
        if self.tokens == "char":
            return line if self.layout else _single_spaced(line)
        if not self.markup:
            line = markup.SENTENCE_MARKER.sub(" ", line)
        if self.tokens == "mecab":
            return _japanese_words(line)
        split: Callable[[str], list[str]] = prose.split if self.tokens == "prose" else str.split
        if self.ptb_spelling:
            split = ptb.respell
        if len(line) <= LONG_LINE:
            return split(line)
        pieces = re.finditer(rf".{{1,{LONG_LINE}}}\S*", line, re.DOTALL)
        return itertools.chain.from_iterable(split(piece[0]) for piece in pieces)

    def stream(self, text: str) -> Iterator[str]:
        """The tokens of a whole text, with <eos> after each line that counts."""
        if not self.markup:
            text = markup.without_boilerplate(text)
        for line in re.finditer(r".+\n?|\n", text):
            tokens = iter(self.cut(line[0]))
            if first := next(tokens, None):
                yield first
                yield from tokens
            if first or self.layout:
                yield EOS

    def join(self, tokens: Iterable[str]) -> Iterator[str]:
        """A piece of text per token, with a space before it where cutting took one out."""
        previous = EOS
        for token in tokens:
            piece = token.strip(prose.JOINER) if self.tokens == "prose" else token
            if token == EOS:
                yield "\n"
            elif previous != EOS and self._has_space_between(previous, token):
                yield " " + piece
            else:
                yield piece
            previous = token

    def _has_space_between(self, left: str, right: str) -> bool:
        if self.tokens == "prose":
            return prose.has_space_between(left, right)
        if self.tokens == "mecab":
            after_mark = left[-1] in prose.CLOSING and right[0].isalpha()
            after_word = unicodedata.category(left[-1])[0] in "LMN" and right[0].isalnum()
            return (after_word or after_mark) and not UNSPACED_SCRIPTS.search(left[-1] + right[0])
        return self.tokens == "word"


def _single_spaced(line: str) -> str:
    return re.sub(r"\s{2,}|[^\S ]", " ", line.strip())


def _japanese_words(line: str) -> Iterator[str]:
    # MeCab crashes on very long input, so it gets pieces that end at a full stop or a space.
    for piece in re.finditer(r".{1,2000}(?:[。 ]|$)|.{2000}", _single_spaced(line)):
        yield from [word.surface for word in _tagger()(piece[0])]


@functools.cache
def _tagger() -> Any:
    try:
        import fugashi
        import unidic_lite
    except ImportError:
        cure = "pip install fugashi unidic-lite (fugashi has no wheel for Python 3.15; use 3.14)"
        raise InputError(f"mecab tokens need: {cure}") from None
    # Named outright: another dictionary on the machine would cut words differently.
    return fugashi.GenericTagger(f'-d "{unidic_lite.DICDIR}" -r "{unidic_lite.DICDIR}/mecabrc"')
