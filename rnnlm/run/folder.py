"""The output folder: who may write to it, and what may be overwritten."""

from pathlib import Path

import filelock

from ptb_data import InputError
from rnnlm import modelfile, saving
from rnnlm.run.options import Options

FILES = ("model.npz", "best.npz", "log.jsonl", "run.json", "perplexity.png")


def claim(options: Options) -> filelock.BaseFileLock:
    """Lock the output folder, and for a new run, clear it."""
    out = options.out
    lock = filelock.FileLock(out / ".lock")
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{out} is in use by a run; use another --out, or wait") from None
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    present = [out / name for name in FILES if (out / name).exists()]
    if present and not options.resume:
        if obstacle := _obstacle(out, present, options.saved):
            lock.release()
            raise InputError(obstacle)
        for path in reversed(present):
            saving.stand_in(path).unlink(missing_ok=True)
            path.unlink()
    return lock


def _obstacle(out: Path, present: list[Path], source: modelfile.ModelFile | None) -> str:
    """Why a new run may not replace these files. It may if they are untrained or a mere trial."""
    if source and source.path.parent.resolve() == out.resolve():
        return f"{out} holds the model of --init-from; use another --out"
    try:
        models = [modelfile.read(path) for path in present if path.suffix == ".npz"]
    except InputError:
        models = []
    run = models[0].run if models else None
    if run is None:
        return f"{out} already holds {present[0].name}; use another --out"
    untrained = run["position"]["step"] == 0 and len(models) == 1
    if untrained or all("trial" in model.arrays for model in models):
        return ""
    return f"{out} holds another run; use --resume {out}, or another --out"
