"""What a run shows: its recipe, a progress bar, result lines and a plot."""

import dataclasses
import io
import math
import sys
import time
from typing import Any, BinaryIO

import numpy as np
from tqdm import tqdm

from ptb_data import Corpus, Split
from rnnlm.evaluation import perplexity
from rnnlm.model import LanguageModel

Record = dict[str, Any]  # a line of log.jsonl
SECONDS_BETWEEN_LINES = 30  # of progress, when it goes to a file


def describe(model: LanguageModel, corpus: Corpus) -> None:
    recipe = ", ".join(f"{k} {v}" for k, v in dataclasses.asdict(model.recipe).items())
    splits = {"train": corpus.train, "valid": corpus.valid, "test": corpus.test}
    tokens = ", ".join(
        f"{name} {len(ids):,}" + f" ({unknown.mean():.2%} unknown)" * bool(unknown.any())
        for name, (ids, unknown) in splits.items()
    )
    sizes = f"vocabulary {len(corpus.vocab):,}, parameters {model.count_params():,}"
    print(f"recipe: {recipe}\ntokens: {tokens}\n{sizes}", file=sys.stderr)


def measures(name: str, split: Split, log_probs: np.ndarray) -> Record:
    record = {f"{name}_perplexity": perplexity(log_probs)}
    unknown = split.unknown[1:]
    if unknown.any():
        record[f"{name}_unknown_rate"] = float(unknown.mean())
    if unknown.any() and not unknown.all():
        record[f"{name}_perplexity_known"] = perplexity(log_probs[~unknown])
    return record


def result_line(name: str, record: Record) -> str:
    line = f"{name} perplexity: {record[f'{name}_perplexity']:.2f}"
    if rate := record.get(f"{name}_unknown_rate"):
        known = record.get(f"{name}_perplexity_known", math.nan)
        line += f" ({rate:.2%} of tokens unknown; {known:.2f} without them)"
    return line if name == "test" else f"epoch {record['epoch']} {line}"


class Progress:
    """A bar on a terminal; elsewhere the same text as a plain line now and then."""

    def __init__(self, words_done: int, words: int) -> None:
        self.live = sys.stderr.isatty()
        self.next_line = 0.0
        self.bar = tqdm(
            initial=words_done,
            total=words,
            file=sys.stderr if self.live else io.StringIO(),
            mininterval=0 if self.live else math.inf,
            miniters=1,
            smoothing=0,
            leave=False,
            dynamic_ncols=self.live,
            unit=" words",
            unit_scale=True,
            bar_format="{desc} {percentage:3.0f}%"
            + "|{bar}|" * self.live
            + " {rate_noinv_fmt}{postfix}, {remaining} left",
        )

    def advance(self, words: int, epoch: str, running_perplexity: float) -> None:
        self.bar.set_description_str(f"epoch {epoch}", refresh=False)
        self.bar.set_postfix_str(f"perplexity {running_perplexity:.6g}", refresh=False)
        self.bar.update(words)
        if not self.live and time.monotonic() >= self.next_line:
            print(self.bar, file=sys.stderr, flush=True)
            self.next_line = time.monotonic() + SECONDS_BETWEEN_LINES

    def show(self, result: str) -> None:
        self.bar.clear()
        print(result, flush=True)


def plot(log: list[Record], file: BinaryIO) -> None:
    from matplotlib.figure import Figure  # slow to import, and not needed until an epoch ends
    from matplotlib.ticker import LogFormatter, MaxNLocator

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for name, style in {"train": ".-", "validation": ".-", "test": "*"}.items():
        key = f"{name}_perplexity"
        if records := [record for record in log if key in record]:
            axes.plot([r["epoch"] for r in records], [r[key] for r in records], style, label=name)
    axes.set(xlabel="epoch", ylabel="perplexity", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(LogFormatter())
    axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 1)))
    axes.grid(alpha=0.3, which="both")
    axes.legend()
    figure.savefig(file, format="png")
