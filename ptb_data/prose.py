"""Prose <-> words and punctuation.

A mark such as a comma or a bracket always clings to the same side. Any other carries a JOINER where
it touched its neighbour, which also tells an opening quote from a closing one in any language:

    "Well-met," he said.    <->    "￭  Well  ￭-￭  met  ,  ￭"  he  said  .
"""

import functools
import re
import unicodedata

JOINER = "￭"
CLOSING, OPENING = ".,;:!?)]}", "([{¿¡"
PLAIN = {"‘’‚‛ʼ": "'", "“”„‟": '"', "…": "...", "\u00ad\u200b\u2060": "", JOINER: "■"}
_PLAIN = {ord(char): plain for chars, plain in PLAIN.items() for char in chars}


def plain_typography(text: str) -> str:
    """Straight quotes, three dots for an ellipsis, and no soft hyphens or zero-width spaces."""
    return text if text.isascii() else text.translate(_PLAIN)


@functools.cache
def _pattern() -> re.Pattern[str]:
    # Words are whatever is not punctuation or a symbol: \w would miss the vowel signs of Hindi.
    basic = (char for char in map(chr, range(0x10000)) if unicodedata.category(char)[0] in "PS")
    marks = re.escape("".join(basic)) + "\U0001f000-\U0001faff"  # and emoji
    inner = r"['.]|(?<=\d)[,:](?=\d)"  # don't, U.S, 3.14, 1,000 and 10:30 are one word
    word = rf"[^{marks}]+(?:(?:{inner})[^{marks}]+)*"
    return re.compile(rf"<unk>|<eos>|{word}|(?P<mark>.)(?P=mark)*\ufe0f?")


def split(text: str) -> list[str]:
    tokens = []
    for chunk in plain_typography(text).split():
        if chunk.isalnum():
            tokens.append(chunk)
        else:
            tokens += _split_chunk(chunk)
    return tokens


def _split_chunk(chunk: str) -> list[str]:
    matches = list(_pattern().finditer(chunk))
    tokens = [match[0] for match in matches]
    for k, match in enumerate(matches):
        if match["mark"] and match["mark"] not in CLOSING + OPENING:
            if k > 0 and has_space_between(tokens[k - 1], tokens[k]):
                tokens[k] = JOINER + tokens[k]
            if k + 1 < len(tokens) and has_space_between(tokens[k], tokens[k + 1]):
                tokens[k] += JOINER
    return tokens


def has_space_between(left: str, right: str) -> bool:
    return left[-1] not in OPENING + JOINER and right[0] not in CLOSING + JOINER
