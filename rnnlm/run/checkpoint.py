"""The output folder: who may write to it, and what a run needs in order to go on later."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from ptb_data import InputError
from rnnlm import modelfile
from rnnlm.compat import State, Variable, to_cpu
from rnnlm.model import LanguageModel
from rnnlm.run.options import Options

FILES = ("model.npz", "best.npz", "log.jsonl", "perplexity.png")


@dataclasses.dataclass
class Position:
    corpus: str  # its checksum
    step: int = 0  # the first step of the next window
    seconds: float = 0.0
    loss_sum: float = 0.0  # of the mean losses of this epoch's windows
    windows: int = 0
    log: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # a record per epoch


def claim(options: Options) -> filelock.BaseFileLock:
    """Lock the output folder. A new run may replace only a --test run or untrained weights."""
    out = options.out
    out.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{out} is in use by a run; use another --out, or --resume later"
        ) from None
    if options.saved is None and any((out / name).exists() for name in FILES):
        if not _disposable(out):
            lock.release()
            raise InputError(f"{out} holds another run; use --resume {out}, or another --out")
        for name in reversed(FILES):
            (out / name).unlink(missing_ok=True)
    return lock


def _disposable(out: Path) -> bool:
    try:
        run = json.loads(str(modelfile.read(out / "model.npz").arrays["resume/run"]))
    except (OSError, InputError, KeyError):
        return False
    untrained = run["position"]["step"] == 0 and not (out / "best.npz").exists()
    return untrained or run["options"]["test"]


def save(options: Options, model: LanguageModel, state: State, position: Position) -> None:
    """One file holds the model and all else, so that no crash can leave them out of step."""
    _, key, *rest = np.random.get_state()
    run = {"options": options.remembered(), "position": vars(position), "random": rest}
    extra = {"resume/run": np.array(json.dumps(run)), "resume/random_key": np.asarray(key)}
    for name, variable in state.items():
        extra[f"resume/state/{name}"] = to_cpu(variable.array)
    modelfile.write(options.out / "model.npz", model, extra)


def restore(
    saved: modelfile.ModelFile, model: LanguageModel, corpus: str
) -> tuple[State, Position]:
    run = json.loads(str(saved.arrays["resume/run"]))
    position = Position(**run["position"])
    if position.corpus != corpus:
        raise InputError(
            f"the corpus differs from that of the run in {saved.path.parent}; "
            "give the original text with --data"
        )
    saved.copy_weights_to(model)
    index, has_gauss, gauss = run["random"]
    np.random.set_state(("MT19937", saved.arrays["resume/random_key"], index, has_gauss, gauss))
    names = model.make_initial_state(1)
    state = {
        name: Variable(model.xp.asarray(saved.arrays[f"resume/state/{name}"])) for name in names
    }
    return state, position
