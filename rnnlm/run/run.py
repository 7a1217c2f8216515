"""The bookkeeping around the loop: when to report, when to save, and when to stop."""

import contextlib
import json
import math
import time
import warnings
from collections.abc import Callable
from typing import Self

import numpy as np

from ptb_data import Corpus, InputError, say
from rnnlm import __version__, modelfile, saving
from rnnlm.compat import Array, State, Variable, chainer
from rnnlm.fast.products import precision
from rnnlm.model import LanguageModel
from rnnlm.run import checkpoint, folder, report, signals
from rnnlm.run.options import Options
from rnnlm.run.plot import plot
from rnnlm.run.report import Record
from rnnlm.run.watch import Diverged, Watch

SECONDS_BETWEEN_LOOKS = 0.2  # at the losses: a GPU is waited for only then
SECONDS_BETWEEN_PLOTS = 10
SECONDS_BETWEEN_SAVES = 180


class Run(contextlib.AbstractContextManager["Run"]):
    def __init__(
        self, options: Options, corpus: Corpus, model: LanguageModel, optimizer: chainer.Optimizer
    ) -> None:
        self.options, self.corpus, self.model, self.optimizer = options, corpus, model, optimizer
        recipe = self.recipe = model.recipe
        self.state = model.make_initial_state(recipe.batchsize)
        self.position = checkpoint.Position(corpus.checksum())
        if options.saved:
            options.saved.copy_weights_to(model)
            if options.resume:
                self.state, self.position = checkpoint.restore(options.saved, optimizer)
        self.jump = len(corpus.train.ids) // recipe.batchsize
        if self.position.step > self.jump * recipe.epoch or self.epoch > recipe.epoch:
            raise InputError(f"the run in {options.out} is already past --epoch {recipe.epoch}")
        if model.xp is not np:  # CuPy's random state cannot be saved
            model.xp.random.seed(recipe.seed + 2**32 * self.position.step)
        # Chainer calls the rate lr, or alpha in Adam's family. AdaDelta has none.
        self.rate_name = "lr" if hasattr(optimizer.hyperparam, "lr") else "alpha"
        self.first_rate = getattr(optimizer, self.rate_name, 1.0)
        self.watch = Watch(model, corpus.train.ids)
        self.losses: list[Array] = []  # of the windows since the last look

    @property
    def epoch(self) -> int:
        """The number of epochs closed."""
        return len(self.position.log)

    @property
    def finished(self) -> bool:
        stalled = 0 < self.recipe.patience <= self.epoch - self.best_epoch
        return stalled or self.epoch == self.recipe.epoch

    @property
    def best_epoch(self) -> int:
        if not self.position.log:
            return 0
        return min(self.position.log, key=lambda record: record["validation_perplexity"])["epoch"]

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(folder.claim(self.options).release)
            self.signals = cleanup.enter_context(signals.deferred())
            cleanup.enter_context(precision(self.model.xp, self.model.mixed))
            cleanup.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore", RuntimeWarning)  # overflow is told as divergence
            report.describe(self.options, self.corpus, self.model)
            self.started = time.monotonic() - self.position.seconds
            self.next_look = self.next_plot = 0.0
            step, B = self.position.step, self.recipe.batchsize
            if self.options.resume:
                say(f"resuming after {step / self.jump:.2f} epochs")
            self._write_checkpoint()
            self._write_log(self.position.log)
            about = {"version": __version__, **self.options.remembered(), **vars(self.recipe)}
            with saving.replacing(self.options.out / "run.json") as file:
                file.write(f"{json.dumps(about, indent=1)}\n".encode())
            self.progress = report.Progress(step * B, self.jump * self.recipe.epoch * B)
            cleanup.callback(self.progress.bar.close)
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.cleanup.close()
        self.model.mixed = False  # from here on its weights may be edited, so none can stay packed
        if isinstance(error, Diverged):
            advice = "start again with a lower --lr"
            if self.saved_step:
                good = self.options.out / "model.npz"
                advice += f" and a new --out ({good} is the last good checkpoint)"
            raise InputError(f"training diverged by step {self.position.step}; {advice}") from None

    def scale_rate(self, share: float) -> None:
        """Set the optimizer's rate to this share of the one that it was made with."""
        self.position.rate = self.first_rate * share
        setattr(self.optimizer, self.rate_name, self.position.rate)

    def end_window(self, state: State, loss: Variable) -> None:
        self.state = state
        self.position.step += self.recipe.bproplen
        self.losses.append(loss.array)
        if time.monotonic() >= self.next_look:
            self._look_at_losses()
        self._stop_if_asked()
        if time.monotonic() >= self.next_save:
            self._save()

    def end_epoch(self, log_probs: np.ndarray) -> None:
        """Takes ln P of each token of the validation split."""
        self._look_at_losses()
        position = self.position
        record = {"epoch": self.epoch + 1, "seconds": self._seconds()}
        if position.windows:  # a tiny corpus has epochs shorter than a window
            record["train_perplexity"] = float(np.exp(position.loss_sum / position.windows))
            record["lr"] = position.rate
        record |= report.measures("validation", self.model, self.corpus.valid, log_probs)
        if not all(map(math.isfinite, record.values())):
            raise Diverged
        position.log.append(record)
        position.loss_sum, position.windows = 0.0, 0
        self._save(best=self.best_epoch == self.epoch)
        self._write_log(position.log)
        line = report.result_line("validation", self.model, record)
        self.progress.show(f"epoch {self.epoch} {line}")
        self._stop_if_asked()

    def test(self, evaluate: Callable[[LanguageModel, np.ndarray], np.ndarray]) -> list[Record]:
        """Report the last weights, or with --patience the best, which the model then holds.

        Returns the log. The checkpoint lacks the test, so more epochs log as in an unbroken run.
        """
        if not self.watch.weights_are_sound():
            raise Diverged
        model, split, out = self.model, self.corpus.test, self.options.out

        def measure(name: str, epoch: int) -> Record:
            if self.best_epoch < self.epoch:
                modelfile.read(out / name).copy_weights_to(model)
            found = report.measures("test", model, split, evaluate(model, split.ids))
            return {"epoch": epoch, "seconds": self._seconds()} | found

        best = None
        if self.best_epoch < self.epoch and (out / "best.npz").exists():
            best = measure("best.npz", self.best_epoch)
        record = best if best and self.recipe.patience else measure("model.npz", self.epoch)
        record["frequency_perplexity"] = report.frequency_perplexity(self.corpus)
        log, self.next_plot = [*self.position.log, record], 0.0
        self._write_log(log)
        self.progress.show(report.result_line("test", model, record))
        report.conclude(self.options, log, best)
        return log

    def _seconds(self) -> float:
        return round(time.monotonic() - self.started, 1)

    def _look_at_losses(self) -> None:
        if not self.losses:
            return
        T, B = self.recipe.bproplen, self.recipe.batchsize
        losses = [loss / T for loss in self.model.xp.stack(self.losses).tolist()]
        for loss in losses:
            self.watch.see(loss)
            self.position.loss_sum += loss
            self.position.windows += 1
        self.progress.advance(len(losses) * T * B, f"{self.epoch + 1}/{self.recipe.epoch}", losses)
        self.losses.clear()
        self.next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS

    def _save(self, best: bool = False) -> bool:
        """Replace the checkpoint, unless the weights are in a spike or worse."""
        self._look_at_losses()
        if not self.watch.weights_are_sound():
            return False
        if best:  # first: after a crash in between, the resumed run writes it again
            self._write_model("best.npz", {})
        self._write_checkpoint()
        return True

    def _write_checkpoint(self) -> None:
        self.position.seconds = time.monotonic() - self.started
        extra = checkpoint.pack(self.options, self.optimizer, self.state, self.position)
        self._write_model("model.npz", extra)
        self.saved_step = self.position.step
        self.next_save = time.monotonic() + SECONDS_BETWEEN_SAVES

    def _write_model(self, name: str, extra: dict[str, object]) -> None:
        if self.options.test and not self.options.resume:
            extra["trial"] = True  # the next run may overwrite it
        modelfile.write(self.options.out / name, self.model, extra)

    def _write_log(self, log: list[Record]) -> None:
        with saving.replacing(self.options.out / "log.jsonl") as file:
            file.writelines(f"{json.dumps(record)}\n".encode() for record in log)
        if log and time.monotonic() >= self.next_plot:
            curves = {split: (log, split) for split in ("train", "validation", "test")}
            plot(curves, self.options.out / "perplexity.png")
            self.next_plot = time.monotonic() + SECONDS_BETWEEN_PLOTS

    def _stop_if_asked(self) -> None:
        if self.signals:
            outcome = "saved" if self._save() else "the loss is spiking, so the last save stands"
            self.progress.bar.close()
            say(f"stopped; {outcome}; continue with --resume {self.options.out}")
            raise signals.ending(self.signals[-1])
