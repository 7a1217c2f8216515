"""This project's side of the benchmark: the functions that the commands call."""

import contextlib
import io
from pathlib import Path

import gentxt
import net
import score_text
import train_ptb
from ptb_data import batch_window, load_corpus
from rnnlm import cli
from rnnlm.compat import State, Variable
from rnnlm.fast.agreement import choose_stride
from rnnlm.fast.products import product
from rnnlm.run import options
from rnnlm.run.run import Run


class CountedRun(Run):
    """Leaves the training loop after `windows_left` updates."""

    windows_left = 0

    def end_window(self, state: State, loss: Variable) -> None:
        super().end_window(state, loss)
        self.windows_left -= 1
        if not self.windows_left:
            float(loss.array)  # waits for a GPU
            raise StopIteration


class Contender:
    def __init__(self, source: list[str] | Path, gpu: int, mixed: bool = False) -> None:
        """`source` is a model file, or the flags of a run, which saves its first weights."""
        cli.keep_freed_memory()
        if isinstance(source, Path):
            self.model, self.corpus = net.load_model(source, gpu, mixed), load_corpus()
            return
        chosen, self.corpus = options.choose(options.parse(source) | {"gpu": gpu, "mixed": mixed})
        self.model = net.new_model(chosen.recipe, self.corpus, gpu, mixed)
        choose_stride(self.model, chosen.stepwise, train=True)
        self.optimizer = train_ptb.make_optimizer(self.model)
        self.run = CountedRun(chosen, self.corpus, self.model, self.optimizer)
        with contextlib.redirect_stderr(io.StringIO()):
            self.run.__enter__()

    def first_loss(self) -> float:
        recipe, ids = self.model.recipe, self.model.xp.asarray(self.corpus.train.ids)
        x, t = batch_window(ids, recipe.batchsize, 0, recipe.bproplen)
        state = self.model.make_initial_state(recipe.batchsize)
        return float(self.model.forward_window(x, t, state, train=False)[1].array)

    def train(self, windows: int) -> None:
        self.run.windows_left = windows
        with contextlib.suppress(StopIteration), contextlib.redirect_stderr(io.StringIO()):
            train_ptb.loop(self.model, self.optimizer, self.corpus, self.run)

    def evaluate(self, tokens: int) -> float:
        return float(train_ptb.evaluate(self.model, self.corpus.valid.ids[:tokens]).mean())

    def score(self, lines: list[str]) -> float:
        return sum(row.log_prob for row in score_text.score(self.model, lines))

    def line(self, lines: list[str]) -> float:
        return sum(self.score([line]) for line in lines)

    def generate(self, words: int) -> None:
        list(gentxt.generate(self.model, length=words, seed=1))

    def multiply(self, size: int) -> None:
        square = self.model.xp.ones((size, size), "float32")
        float(product(square, square)[0, 0])
