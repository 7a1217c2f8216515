"""Tell a run that has diverged from one that only has spikes."""

import math

import numpy as np

from rnnlm.fast.columns import stream_log_probs
from rnnlm.model import LanguageModel

BAD_WINDOWS = 10  # in a row are divergence; a healthy run has single spikes


class Diverged(Exception):
    pass


class Watch:
    def __init__(self, model: LanguageModel, train_ids: np.ndarray) -> None:
        self.model, self.sample = model, train_ids[:100]
        self.bad_loss = max(3 * math.log(len(model.vocab)), 10)  # guessing gives ln K
        self.bad_windows = 0

    def see(self, loss: float) -> None:
        """Takes a window's loss per word."""
        self.bad_windows = 0 if loss <= self.bad_loss else self.bad_windows + 1
        if self.bad_windows == BAD_WINDOWS:
            raise Diverged

    def weights_are_sound(self) -> bool:
        """Try the weights as they are now: no loss has yet seen the last update."""
        return bool(-stream_log_probs(self.model, self.sample).mean() <= self.bad_loss)
