"""The reference table: test perplexities on PTB with seed 1. Sources are in docs/results.md."""

from typing import NamedTuple


class Reference(NamedTuple):
    published: float
    measured: float | None  # None: not run to its end
    band: float  # relative, on both sides: a result that is too good means a leak
    curve_band: float  # the same for each validation, around docs/logs/PRESET.jsonl
    narrowing: float = 0.0  # of that band with each epoch, as runs draw together

    def band_after(self, epoch):
        return self.curve_band - self.narrowing * (epoch - 1)

    @property
    def expected(self):
        return self.measured or self.published


REFERENCE = {
    "blog": Reference(published=82.7, measured=81.29, band=0.03, curve_band=0.06),
    "small": Reference(published=114.5, measured=111.08, band=0.03, curve_band=0.04),
    "medium": Reference(published=82.7, measured=None, band=0.03, curve_band=0.06),
    "large": Reference(published=78.4, measured=None, band=0.03, curve_band=0.06),
    "rnn": Reference(published=124.7, measured=116.67, band=0.03, curve_band=0.25, narrowing=0.02),
    "quick": Reference(published=82.7, measured=81.28, band=0.02, curve_band=0.06),
    "strong": Reference(published=73.9, measured=73.05, band=0.02, curve_band=0.06),
}
