"""Score text with a trained model: a row of numbers for each line."""

import functools
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import net
from ptb_data import EOS, InputError, files
from rnnlm import cli
from rnnlm.cache import with_cache
from rnnlm.fast.columns import stream_log_probs
from rnnlm.fast.prefixes import sentence_log_probs
from rnnlm.model import LanguageModel
from rnnlm.perplexity import text_perplexity, unknown_word_share
from rnnlm.settings import ENCODING

CHUNK_TOKENS = 100_000  # read ahead, to find sentences that begin alike
COLUMNS = ("log_prob", "tokens", "unknown", "perplexity")
CACHE_COLUMNS = ("log_prob_with_cache", "tokens", "unknown", "perplexity_with_cache")


class Score(NamedTuple):
    log_prob: float  # natural logarithm, summed over the tokens
    tokens: int  # predicted, with the closing <eos>
    unknown: int  # of those tokens
    perplexity: float
    log_probs: np.ndarray
    cut: Callable[[], Iterator[str]]  # gives the tokens again: kept, they would outweigh the text

    def pairs(self) -> Iterator[tuple[str, float]]:
        predicted = itertools.islice(self.cut(), 1, None)
        return zip(predicted, map(float, self.log_probs), strict=True)

    @property
    def token_log_probs(self) -> list[tuple[str, float]]:
        return list(self.pairs())


def score(model: LanguageModel, lines: Iterable[str]) -> Iterator[Score]:
    """A score for each line: its tokens and a closing <eos>, read after <eos> from a zero state."""
    if isinstance(lines, str):
        raise TypeError("score takes a list of lines, not one string")

    def cut(line: str) -> Iterator[str]:
        return itertools.chain([EOS], model.vocab.cut_typed(line), [EOS])

    def score_chunk() -> Iterator[Score]:
        found = sentence_log_probs(model, [ids for _, ids, _ in chunk])
        for (line, _, unknown), log_probs in zip(chunk, found, strict=True):
            yield _make_score(model, log_probs, unknown[1:], functools.partial(cut, line))

    chunk, size = [], 0
    for line in lines:
        ids, unknown = model.vocab.encode(cut(line))
        chunk.append((line, ids, unknown))
        size += len(ids) - 1
        if size >= CHUNK_TOKENS:
            yield from score_chunk()
            chunk, size = [], 0
    yield from score_chunk()


def score_stream(model: LanguageModel, lines: Iterable[str], cache: bool = False) -> Score:
    """One score for all lines as training evaluates them: every token but the first, in one go.

    With `cache`, the score is that of the model and a cache of recent words together.
    """
    if isinstance(lines, str):
        raise TypeError("score_stream takes a list of lines, not one string")
    text = "".join(line if line.endswith("\n") else line + "\n" for line in lines)
    cut = functools.partial(model.vocab.tokenizer.stream, text)
    ids, unknown = model.vocab.encode(cut())
    if len(ids) < 2:
        raise InputError("there is no text to score")
    log_probs = stream_log_probs(model, ids)
    if cache:
        log_probs = with_cache(model, ids, log_probs)
    as_in_training = text_perplexity(model.vocab, log_probs, unknown[1:])
    return _make_score(model, log_probs, unknown[1:], cut)._replace(perplexity=as_in_training)


def _make_score(
    model: LanguageModel, log_probs: np.ndarray, unknown: np.ndarray, cut: Callable
) -> Score:
    if n_unknown := int(np.count_nonzero(unknown)):
        log_probs[unknown] += unknown_word_share(model.vocab)
    total, n = float(log_probs.sum(dtype=np.float64)), len(log_probs)
    return Score(total, n, n_unknown, float(np.exp(-total / n)), log_probs, cut)


def print_row(row: Score, key: list[str], columns: tuple[str, ...], as_json: bool) -> None:
    """`key` has the line's id, or nothing."""
    if not as_json:
        print(
            *key, f"{row.log_prob:.6f}\t{row.tokens}\t{row.unknown}\t{row.perplexity:.4f}", sep="\t"
        )
        return
    fields = dict(zip(["id"], key, strict=False)) | dict(zip(columns, row, strict=False))
    print(json.dumps(fields, ensure_ascii=False)[:-1], end=', "token_log_probs": [')
    pairs, separator = row.pairs(), ""
    while some := list(itertools.islice(pairs, CHUNK_TOKENS)):  # a row may have millions
        print(separator, json.dumps(some, ensure_ascii=False)[1:-1], sep="", end="")
        separator = ", "
    print("]}")


def keyed_rows(
    model: LanguageModel, lines: list[str], ids: bool
) -> Iterable[tuple[Score, list[str]]]:
    if not ids:
        return ((row, []) for row in score(model, lines))
    fields = [[*re.split(r"\s", line.lstrip(), maxsplit=1), ""] for line in lines]
    return zip(score(model, [f[1] for f in fields]), [f[:1] for f in fields], strict=True)


@cli.command
def main(argv: list[str] | None) -> None:
    parser = cli.Parser(__doc__)
    parser.add_model()
    add = parser.add_argument
    add("file", nargs="?", default="-", help="one sentence a line (default: standard input)")
    add("--encoding", default="utf-8", help="of the text (default utf-8)")
    add("--json", action="store_true", help="JSON Lines, with each token's log probability")
    add("--cache", action="store_true", help="with --stream: make recent words likelier")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--ids", action="store_true", help="a line's first field is its key, and is not scored")
    add("--stream", action="store_true", help="one row for the whole text, as training evaluates")
    args = parser.parse_args(argv)
    ENCODING.check("encoding", args.encoding)
    if args.cache and not args.stream:
        raise InputError("--cache needs --stream: it remembers words from line to line")
    columns = CACHE_COLUMNS if args.cache else COLUMNS

    model = net.load_model(args.model, args.gpu, args.mixed)
    path = None if args.file == "-" else Path(args.file)
    batches: Iterator[Iterable[tuple[Score, list[str]]]]
    if args.stream:
        row = score_stream(model, [files.read_text([path], args.encoding)], args.cache)
        batches = iter([[(row, [])]])
    else:
        lines = files.read_batches(path, args.encoding)
        batches = (keyed_rows(model, batch, args.ids) for batch in lines)
    first = next(batches, [])  # unreadable input fails here, before the header
    if not args.json:
        print(*(["id"] if args.ids else []), *columns, sep="\t")
    for rows in itertools.chain([first], batches):
        for row, key in rows:
            print_row(row, key, columns, args.json)
        sys.stdout.flush()  # a program may be waiting for this answer before it writes again


if __name__ == "__main__":
    main()
