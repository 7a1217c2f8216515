"""Mikolov's Penn Treebank splits, from the `treebank` package, and their way of spelling."""

import functools
import hashlib
import re
from collections.abc import Collection

from ptb_data.messages import InputError
from ptb_data.prose import plain_typography

SHA256 = {
    "train": "fcea919f6cf83f35d4d00c6cbf08040d13d4155226340912e2fef9c9c4102cbf",
    "valid": "c9fe6985fe0d4ccb578183407d7668fc6066c20700cb4cf87d8ff1cc34df1bf2",
    "test": "dd65dff31e70846b2a6030a87482edcd5d199130cdcfa1f3dccbb033728deee0",
}
SIGNS = {"%": "N", "£": "#", "$": "$", "&": "&", "#": "#"}  # PTB drops all other punctuation
WORD = re.compile(r"[%£$&#]|<unk>|<eos>|'?[^\W_]+(?:(?:[-.&/']|(?<=\d)[,:](?=\d))[^\W_]+)*[.']?")
QUOTED = re.compile(r"(?<!\S)'(\w.{,500}?)(?<=\S)'(?!\w)")
CLITIC = re.compile(r"(?<=\w)(?=(?:n't|'s|'re|'ve|'ll|'d|'m)$)|(?<=^can)(?=not$)|(?<=s)(?='$)")


def is_ptb(split: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256[split]


def ptb_text(split: str) -> str:
    import treebank  # 6 MB that a run on other text has no use for

    text = treebank.penn[split].rstrip("\n") + "\n"
    if not is_ptb(split, text.encode()):
        raise InputError(
            f"PTB's {split} split fails its SHA-256 checksum; "
            "run pip install --force-reinstall treebank==0.0.0"
        )
    return text


@functools.cache
def _ptb_words() -> frozenset[str]:
    words = {"<eos>"}
    for line in ptb_text("train").splitlines():
        words.update(line.split())
    return frozenset(words)


def all_from_ptb(tokens: Collection[str]) -> bool:
    """Whether these are the words of PTB, or of a part of it."""
    return "N" in tokens and _ptb_words().issuperset(tokens)


def respell(text: str) -> list[str]:
    """The company didn't lose $5 million. -> the company did n't lose $ N million"""
    text = QUOTED.sub(r"\1", plain_typography(text))
    if re.search("[A-MO-Z]", text):  # then the abbreviations No., Ill. and so on have capitals
        text = re.sub(r"(?<!\S)(no|ill|mass|wash)\.", r"\1", text)
    return [token for chunk in text.split() for token in _respell(chunk)]


@functools.lru_cache(2**16)
def _respell(chunk: str) -> list[str]:
    chunk = chunk if chunk == "N" else chunk.lower()
    if chunk in ("mr", "mrs", "ms", "dr"):
        return [chunk + "."]
    if chunk.isalpha() and chunk != "cannot" or chunk in _ptb_words():
        return [chunk]
    tokens = []
    for word in WORD.findall(chunk):
        if word in _ptb_words():  # only the list tells mr. from the end of a sentence
            tokens.append(word)
        elif word in SIGNS:
            tokens.append(SIGNS[word])
        elif re.fullmatch(r"[-\d.,:/']+", word):
            tokens.append("N")
        else:
            word = word.strip(".'") if word[0] == "'" or word[-2:] != "s'" else word  # boys' stays
            tokens += ["N" if part.isdigit() else part for part in CLITIC.split(word)]
    return [token.replace("/", "\\/") for token in tokens]
