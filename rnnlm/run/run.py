"""The bookkeeping around the loop: when to report, when to save, and when to give up."""

import contextlib
import json
import math
import signal
import sys
import time

import numpy as np

from ptb_data import Corpus, InputError
from rnnlm import evaluation, modelfile
from rnnlm.compat import Array, State, Variable
from rnnlm.model import LanguageModel
from rnnlm.run import checkpoint, report
from rnnlm.run.options import Options

SECONDS_BETWEEN_LOOKS = 0.2  # at the losses: a GPU is waited for only then
SECONDS_BETWEEN_PLOTS = 10
SECONDS_BETWEEN_SAVES = 180
BAD_WINDOWS = 10  # in a row are divergence; a healthy run has single spikes


class Run(contextlib.AbstractContextManager["Run"]):
    def __init__(self, options: Options, model: LanguageModel, corpus: Corpus) -> None:
        self.options, self.model, self.corpus = options, model, corpus
        recipe = self.recipe = model.recipe
        if options.saved:
            self.state, self.position = checkpoint.restore(options.saved, model, corpus.checksum())
        else:
            self.state = model.make_initial_state(recipe.batchsize)
            self.position = checkpoint.Position(corpus.checksum())
            model.fill_weights(corpus.train.ids)
        self.jump = len(corpus.train.ids) // recipe.batchsize
        if self.position.step > self.jump * recipe.epoch or self.epoch > recipe.epoch:
            raise InputError(f"the run in {options.out} is already past --epoch {recipe.epoch}")
        if options.stepwise:
            model.stepwise = True
        if model.xp is not np:  # CuPy's random state cannot be saved
            model.xp.random.seed(recipe.seed + 2**32 * self.position.step)
        self.bad_loss = max(3 * math.log(len(corpus.vocab)), 10)  # guessing gives ln V
        self.bad_windows = 0
        self.losses: list[Array] = []  # of the windows since the last look
        self.running_loss = 0.0
        self.stop_signal = 0

    @property
    def epoch(self) -> int:
        """The number of epochs closed."""
        return len(self.position.log)

    def __enter__(self) -> "Run":
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(checkpoint.claim(self.options).release)
            for number in (signal.SIGINT, signal.SIGTERM):
                cleanup.callback(signal.signal, number, signal.signal(number, self._ask_to_stop))
            report.describe(self.model, self.corpus)
            self.started = time.monotonic() - self.position.seconds
            self.next_look = self.next_plot = 0.0
            step, B = self.position.step, self.recipe.batchsize
            if self.options.saved:
                print(f"resuming after {step / self.jump:.2f} epochs", file=sys.stderr)
            self._write_checkpoint()
            self._write_log(self.position.log)
            self.progress = report.Progress(step * B, self.jump * self.recipe.epoch * B)
            cleanup.callback(self.progress.bar.close)
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def end_window(self, state: State, loss: Variable) -> None:
        self.state = state
        self.position.step += self.recipe.bproplen
        self.losses.append(loss.array)
        if time.monotonic() >= self.next_look:
            self._look_at_losses()
        if self.stop_signal:
            self._stop()
        if time.monotonic() >= self.next_save:
            self._save()

    def end_epoch(self, log_probs: np.ndarray) -> None:
        """Takes ln P of each token of the validation split."""
        self._look_at_losses()
        position = self.position
        record = {"epoch": self.epoch + 1, "seconds": round(time.monotonic() - self.started, 1)}
        if position.windows:  # a tiny corpus has epochs shorter than a window
            record["train_perplexity"] = float(np.exp(position.loss_sum / position.windows))
            last_window = position.step - self.recipe.bproplen
            record["lr"] = self.recipe.learning_rate(last_window, self.jump)
        record |= report.measures("validation", self.corpus.valid, log_probs)
        if not all(map(math.isfinite, record.values())):
            raise self._diverged()
        # An <unk> that training never sees gets ever less likely, which would favour early epochs.
        measure = "validation_perplexity"
        if f"{measure}_known" in record and not self.corpus.train.unknown.any():
            measure += "_known"
        best = min((old[measure] for old in position.log), default=math.inf)
        position.log.append(record)
        position.loss_sum, position.windows = 0.0, 0
        self._save(best=record[measure] < best)
        self._write_log(position.log)
        self.progress.show(report.result_line("validation", record))
        if self.stop_signal:
            self._stop()

    def end(self, log_probs: np.ndarray) -> None:
        """Takes ln P of each token of the test split.

        Its record is not in the checkpoint, so a run given more epochs logs as an unbroken one.
        """
        if not self._healthy():
            raise self._diverged()
        record = {"epoch": self.epoch, "seconds": round(time.monotonic() - self.started, 1)}
        record |= report.measures("test", self.corpus.test, log_probs)
        self.next_plot = 0.0
        self._write_log([*self.position.log, record])
        self.progress.show(report.result_line("test", record))

    def _look_at_losses(self) -> None:
        if not self.losses:
            return
        for window_loss in self.model.xp.stack(self.losses).tolist():
            loss = window_loss / self.recipe.bproplen
            self.position.loss_sum += loss
            self.position.windows += 1
            self.running_loss += 0.05 * (loss - self.running_loss) if self.running_loss else loss
            self.bad_windows = 0 if loss <= self.bad_loss else self.bad_windows + 1
            if self.bad_windows == BAD_WINDOWS:
                raise self._diverged()
        words = len(self.losses) * self.recipe.bproplen * self.recipe.batchsize
        epoch = f"{self.epoch + 1}/{self.recipe.epoch}"
        self.progress.advance(words, epoch, np.exp(self.running_loss))
        self.losses.clear()
        self.next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS

    def _healthy(self) -> bool:
        """Try the weights as they are now: no loss has yet seen the last update."""
        log_probs = evaluation.stream_log_probs(self.model, self.corpus.train.ids[:100])
        return -log_probs.mean() <= self.bad_loss

    def _diverged(self) -> InputError:
        return InputError(
            f"training diverged by step {self.position.step}; start again with a lower --lr "
            f"and a new --out ({self.options.out / 'model.npz'} is the last good checkpoint)"
        )

    def _save(self, best: bool = False) -> bool:
        """Replace the checkpoint, unless the weights are in a spike or worse."""
        self._look_at_losses()
        if not self._healthy():
            return False
        if best:  # first: after a crash in between, the resumed run writes it again
            modelfile.write(self.options.out / "best.npz", self.model)
        self._write_checkpoint()
        return True

    def _write_checkpoint(self) -> None:
        self.position.seconds = time.monotonic() - self.started
        checkpoint.save(self.options, self.model, self.state, self.position)
        self.next_save = time.monotonic() + SECONDS_BETWEEN_SAVES

    def _write_log(self, log: list[report.Record]) -> None:
        with modelfile.replacing(self.options.out / "log.jsonl") as file:
            file.writelines(f"{json.dumps(record)}\n".encode() for record in log)
        if log and time.monotonic() >= self.next_plot:
            with modelfile.replacing(self.options.out / "perplexity.png") as file:
                report.plot(log, file)
            self.next_plot = time.monotonic() + SECONDS_BETWEEN_PLOTS

    def _ask_to_stop(self, number: int, _: object) -> None:
        if self.stop_signal == number == signal.SIGINT:  # a second Ctrl-C does not wait to save
            raise KeyboardInterrupt
        self.stop_signal = number

    def _stop(self) -> None:
        outcome = "saved" if self._save() else "the loss is spiking, so the last save stands"
        self.progress.bar.close()
        print(f"stopped; {outcome}; continue with --resume {self.options.out}", file=sys.stderr)
        sys.exit(128 + self.stop_signal)
