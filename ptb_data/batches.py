"""Ids -> batches.

The text is cut into `batchsize` columns that are read side by side. With a b c ... l and 3 columns:

    step 0    a e i    predicts    b f j
    step 1    b f j                c g k
    step 2    c g k                d h l
    step 3    d h l                e i a    an epoch ends; each column runs on into the next
"""

import numpy as np


def batch_window(
    ids: np.ndarray, batchsize: int, start: int, end: int
) -> tuple[np.ndarray, np.ndarray]:
    """The words read in steps `start` to `end` - 1 and the words to predict, both (T, B)."""
    jump = len(ids) // batchsize
    steps = np.arange(start, end + 1, like=ids)  # like=: CuPy's ids stay on their device
    words = ids[(steps[:, None] + jump * np.arange(batchsize, like=ids)) % len(ids)]
    return words[:-1], words[1:]
