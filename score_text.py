"""Score text with a trained model: a row of numbers for each line."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import net
from ptb_data import EOS, InputError, read_lines, text
from rnnlm import cli, evaluation
from rnnlm.model import LanguageModel

CHUNK_TOKENS = 100_000  # read ahead, to find sentences that begin alike


class Score(NamedTuple):
    log_prob: float  # natural logarithm, summed over the tokens
    tokens: int  # predicted, with the closing <eos>
    unknown: int  # of those tokens
    perplexity: float
    token_log_probs: list[tuple[str, float]]


def score(model: LanguageModel, lines: Iterable[str]) -> Iterator[Score]:
    """A score for each line: its tokens and a closing <eos>, read after <eos> from a zero state."""
    if isinstance(lines, str):
        raise TypeError("score takes a list of lines, not one string")
    for chunk in _chunks([*text.tokenize(line, model.vocab.tokenizer), EOS] for line in lines):
        ids, unknown = zip(*map(model.vocab.encode, chunk), strict=True)
        yield from map(_make_score, chunk, unknown, evaluation.sentence_log_probs(model, list(ids)))


def score_stream(model: LanguageModel, lines: Iterable[str]) -> Score:
    """One score for all lines as training evaluates them: every token but the first, in one go."""
    tokens = list(text.token_stream(lines, model.vocab.tokenizer))
    if not tokens:
        raise InputError("there is no text to score")
    ids, unknown = model.vocab.encode(tokens)
    return _make_score(tokens[1:], unknown[1:], evaluation.stream_log_probs(model, ids))


def _make_score(tokens: list[str], unknown: np.ndarray, log_probs: np.ndarray) -> Score:
    total, perplexity = float(log_probs.sum(dtype=np.float64)), evaluation.perplexity(log_probs)
    pairs = list(zip(tokens, log_probs.tolist(), strict=True))
    return Score(total, len(tokens), int(unknown.sum()), perplexity, pairs)


def _chunks(sentences: Iterable[list[str]]) -> Iterator[list[list[str]]]:
    chunk, size = [], 0
    for sentence in sentences:
        chunk.append(sentence)
        size += len(sentence)
        if size >= CHUNK_TOKENS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


@cli.command
def main(argv: list[str] | None) -> None:
    parser = cli.Parser(__doc__)
    parser.add_model()
    parser.add_encoding()
    add = parser.add_argument
    add("file", nargs="?", default="-", help="one sentence a line (default: standard input)")
    add("--json", action="store_true", help="JSON Lines, with each token's log probability")
    add("--stream", action="store_true", help="one row for the whole text, as training evaluates")
    args = parser.parse_args(argv)

    model = net.load_model(args.model, args.gpu)
    lines = read_lines(None if args.file == "-" else Path(args.file), args.encoding)
    scores = iter([score_stream(model, lines)]) if args.stream else score(model, lines)
    row = next(scores, None)  # unreadable input fails here, before the header
    if not args.json:
        print(*Score._fields[:4], sep="\t")
    while row:
        if args.json:
            print(json.dumps(row._asdict(), ensure_ascii=False))
        else:
            print(f"{row.log_prob:.6f}\t{row.tokens}\t{row.unknown}\t{row.perplexity:.4f}")
        row = next(scores, None)


if __name__ == "__main__":
    main()
