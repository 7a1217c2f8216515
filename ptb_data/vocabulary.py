"""Tokens <-> ids."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ptb_data import prose
from ptb_data.text import EOS, UNK, Tokenizer


class Vocabulary:
    """The tokens that a model knows, in id order, and the tokenizer that cut them."""

    unk_count, train_tokens = 0, 1  # how many of the training text's tokens were <unk>, and all

    def __init__(self, tokens: list[str], tokenizer: Tokenizer) -> None:
        self.tokens = tokens
        self.tokenizer = tokenizer
        self.ids = {token: index for index, token in enumerate(tokens)}
        self.eos, self.unk = self.ids[EOS], self.ids[UNK]

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, tokens: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """The id of each token, and whether it was unknown and so got the id of <unk>."""
        ids = np.fromiter((self.ids.get(token, -1) for token in tokens), np.int32)
        unknown = ids < 0
        ids[unknown] = self.unk
        return ids, unknown

    def cut_typed(self, line: str) -> Iterator[str]:
        """The tokens of a typed line. One known only in another case or spacing is that token."""
        may_split = self.tokenizer == Tokenizer("word", self.tokenizer.layout)  # as for WikiText
        for token in map(self._known_form, self.tokenizer.cut(line)):
            if may_split and token not in self.ids:  # "lobster," is "lobster" and ","
                pieces = [self._known_form(piece) for piece in prose.split(token)]
                if pieces and all(piece in self.ids for piece in pieces):
                    yield from pieces
                    continue
            yield token

    def _known_form(self, token: str) -> str:
        return token if token in self.ids else self._by_loose_form.get(_loose(token), token)

    @functools.cached_property
    def _by_loose_form(self) -> dict[str, str]:
        first_seen = {_loose(token): token for token in reversed(self.tokens)}
        return first_seen | {form: form for form in first_seen if form in self.ids}


def _loose(token: str) -> str:
    return token.casefold().strip(prose.JOINER)


def choose_tokens(
    tokens: list[str], counts: np.ndarray, max_vocab: int, min_count: int, known: Sequence[str]
) -> list[str]:
    """`known`, the most frequent others in their given order, and <eos> and <unk> if missing."""
    kept = {EOS, UNK, *known}
    frequent = [
        tokens[index]
        for index in np.argsort(-counts, kind="stable")
        if counts[index] >= min_count and tokens[index] not in kept
    ]
    kept.update(frequent[: max(0, max_vocab - len(kept))] if max_vocab else frequent)
    return list(dict.fromkeys([*known, *(token for token in tokens if token in kept), EOS, UNK]))
