"""The reference table: test perplexities on PTB with seed 1. Sources are in docs/results.md."""

from typing import NamedTuple


class Reference(NamedTuple):
    published: float
    measured: float | None  # None: not run to its end
    band: float  # relative, on both sides: a result that is too good means a leak
    curve_band: float  # the same for each validation, around docs/logs/PRESET.jsonl

    @property
    def expected(self):
        return self.measured or self.published


REFERENCE = {}
