"""What a run shows: its recipe, a progress bar and result lines."""

import io
import math
import sys
import time
from typing import Any

import numpy as np
from tqdm import tqdm

from ptb_data import Corpus, Split, say
from rnnlm.model import LanguageModel
from rnnlm.perplexity import counts_unknown, text_perplexity
from rnnlm.run.options import Options

Record = dict[str, Any]  # a line of log.jsonl
SECONDS_BETWEEN_LINES = 30  # of progress, when it goes to a file


def describe(options: Options, corpus: Corpus, model: LanguageModel) -> None:
    kind = "prepared (it contains <unk>)" if corpus.prepared else "raw (it has no <unk>)"
    origin = f"preset {options.preset}" if options.preset else "the recipe of --init-from"
    say(f"text: {kind}; {origin}")
    say("recipe: " + ", ".join(f"{name} {value}" for name, value in vars(model.recipe).items()))
    sizes = []
    for name, (ids, unknown) in zip(("train", "valid", "test"), corpus[1:4], strict=True):
        rate = f" ({unknown.mean():.2%} unknown)" if unknown.any() else ""
        sizes.append(f"{name} {len(ids):,}{rate}")
    say(f"tokens: {', '.join(sizes)}")
    say(f"vocabulary {len(corpus.vocab):,}, parameters {model.count_params():,}")


def measures(name: str, model: LanguageModel, split: Split, log_probs: np.ndarray) -> Record:
    unknown = split.unknown[1:]
    perplexity = text_perplexity(model.vocab, log_probs, unknown)
    record = {f"{name}_perplexity": perplexity}
    if model.recipe.tokens == "char":
        record[f"{name}_bits_per_character"] = math.log2(perplexity)
    if unknown.any():
        record[f"{name}_unknown_rate"] = float(unknown.mean())
    return record


def result_line(name: str, model: LanguageModel, record: Record) -> str:
    remarks = []
    if bits := record.get(f"{name}_bits_per_character"):
        remarks.append(f"{bits:.3f} bits per character")
    if rate := record.get(f"{name}_unknown_rate"):
        treated = "counted as <unk>" if counts_unknown(model.vocab) else "left out"
        remarks.append(f"{rate:.2%} of tokens unknown and {treated}")
    line = f"{name} perplexity: {record[f'{name}_perplexity']:.2f}"
    return f"{line} ({', '.join(remarks)})" if remarks else line


def frequency_perplexity(corpus: Corpus) -> float:
    """The test perplexity of a model that knows only how frequent each word is."""
    ids, unknown = corpus.test
    return text_perplexity(corpus.vocab, np.log(corpus.frequencies())[ids[1:]], unknown[1:])


def conclude(options: Options, log: list[Record], best: Record | None) -> None:
    """Say what the test perplexity does not. `best` is best.npz's test, if its epoch is earlier."""
    *epochs, test = log
    if len(epochs) < options.recipe.epoch:
        say(f"note: stopped early; validation has not improved since epoch {test['epoch']}")
    if best and best is not test:
        found = f"test perplexity {best['test_perplexity']:.2f}"
        say(f"note: {options.out / 'best.npz'}, from epoch {best['epoch']}, has {found}")
    if test["test_perplexity"] >= test["frequency_perplexity"]:
        cure = "it needs more text, more epochs or another --lr"
        say(
            f"note: the model is no better than word frequencies alone, which give "
            f"{test['frequency_perplexity']:.2f}; {'it is only a trial' if options.test else cure}"
        )


class Progress:
    """A bar on a terminal or in a notebook; elsewhere the same text as a line now and then."""

    def __init__(self, words_done: int, words: int) -> None:
        self.live = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
        self.next_line = 0.0
        self.running_loss = 0.0
        bar = "|{bar}|" if self.live else ""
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
            + bar
            + " {rate_noinv_fmt}{postfix}, {remaining} left",
        )

    def advance(self, words: int, epoch: str, losses: list[float]) -> None:
        for loss in losses:
            self.running_loss += 0.05 * (loss - self.running_loss) if self.running_loss else loss
        self.bar.set_description_str(f"epoch {epoch}", refresh=False)
        self.bar.set_postfix_str(f"perplexity {np.exp(self.running_loss):.6g}", refresh=False)
        self.bar.update(words)
        if not self.live and time.monotonic() >= self.next_line:
            say(str(self.bar))
            self.next_line = time.monotonic() + SECONDS_BETWEEN_LINES

    def show(self, result: str) -> None:
        self.bar.clear()
        say(result, sys.stdout)
