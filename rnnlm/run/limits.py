"""Refuse at once a run that has too little text, or that would run out of memory."""

import contextlib
import math
import os
from pathlib import Path

from ptb_data import Corpus, InputError
from rnnlm.recipes import Recipe

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def check(recipe: Recipe, corpus: Corpus, stepwise: bool) -> None:
    needed = recipe.batchsize * math.ceil(recipe.bproplen / recipe.epoch)
    if len(corpus.train.ids) < needed:
        raise InputError(
            f"one update needs {needed} training tokens and there are {len(corpus.train.ids)}; "
            "add text, or lower --batchsize or --bproplen"
        )
    K, H, words = len(corpus.vocab), recipe.unit, recipe.batchsize * recipe.bproplen
    weights = (1 if recipe.tied else 2) * K * H + (1 if recipe.network == "rnn" else 16) * H * H
    copies = 4 if recipe.optimizer == "sgd" else 6  # gradients, temporaries, the optimizer's state
    # At most this many words are in a window's softmax: see noise.sample_words.
    scored = min(K, max(recipe.sampled, words * 3 // 2)) if recipe.sampled and not stepwise else K
    needed = 4 * (copies * weights + words * (2 * scored + 40 * H))
    if needed > (memory := memory_limit()):
        raise InputError(
            f"{K:,} words and {H:,} units need about {needed / 1e9:,.1f} GB and there are "
            f"{memory / 1e9:.1f}; lower --max-vocab, --unit, --batchsize or --bproplen"
        )


def memory_limit() -> float:
    """Bytes: the least of the machine's memory and the limits of a container or a batch job."""
    if not hasattr(os, "sysconf"):  # Windows does not kill a process: it raises MemoryError
        return math.inf
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"  # version 1 or 2
        for folder in (Path(f".{group}"), *Path(f".{group}").parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                limits.append(int((CGROUPS / controller / folder / name).read_text()))
    return min(limits)
