"""Tokens <-> ids."""

from collections.abc import Iterable

import numpy as np

from ptb_data.text import EOS, UNK


class Vocabulary:
    """The tokens that a model knows, in id order, and the name of the tokenizer that cut them."""

    def __init__(self, tokens: list[str], tokenizer: str = "word") -> None:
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


def choose_vocabulary(
    tokens: list[str], counts: np.ndarray, tokenizer: str, max_vocab: int, min_count: int
) -> Vocabulary:
    """The most frequent tokens in their given order, with <eos> and <unk> last if missing."""
    frequent = [
        tokens[index]
        for index in np.argsort(-counts, kind="stable")
        if counts[index] >= min_count and tokens[index] not in (EOS, UNK)
    ]
    kept = {EOS, UNK, *(frequent[: max_vocab - 2] if max_vocab else frequent)}
    ordered = [token for token in tokens if token in kept]
    return Vocabulary(list(dict.fromkeys([*ordered, EOS, UNK])), tokenizer)
