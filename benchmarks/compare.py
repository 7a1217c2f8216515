"""Time this project and PyTorch in alternation, each in its own process, and print a table."""

import argparse
import contextlib
import importlib
import json
import math
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ptb_data.ptb import ptb_text

ROOT = Path(__file__).parent.parent
TRAINING = {  # flags, and updates in a round
    "blog": ("--preset blog", 6),
    "small": ("--preset small", 30),
    "large": ("--preset large", 2),
    "odd": ("--unit 333 --batchsize 27 --bproplen 23", 12),
    "batch": ("--unit 400 --batchsize 64", 4),
    "char": ("--preset blog --data {folder}/ptb.txt --tokens char --unit 256 -b 32 -l 100", 6),
    "words": ("--preset small --data {folder}/words.txt --tokens word --min-count 1", 6),
}
JOBS = [*TRAINING, "stepwise", "evaluate", "score", "generate", "line", "start"]
SAME_LOSS = (1e-4, 1e-2, 1e-2)  # relative to ours: the peer, ours mixed, the peer mixed
Times = list[list[float]]  # for each contender, a figure per round

_contender: Any = None  # of this worker process


def _start(module: str, *args: Any) -> None:
    global _contender
    _contender = importlib.import_module(f"benchmarks.{module}").Contender(*args)


def _timed(method: str, *args: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = getattr(_contender, method)(*args)
    return time.perf_counter() - start, result


def _has_bfloat16() -> bool:
    """Without it in the processor, PyTorch's mixed mode fails."""
    import torch

    return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


@contextlib.contextmanager
def workers(*specs: tuple) -> Iterator[list[ProcessPoolExecutor]]:
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in specs]
        for pool, spec in zip(pools, specs, strict=True):
            pool.submit(_start, *spec).result()
        yield pools


def race(pools: list[ProcessPoolExecutor], rounds: int, method: str, *args: Any) -> Times:
    """Seconds that each contender takes. Those that return a loss must agree on it."""
    times: Times = [[] for _ in pools]
    for _ in range(rounds):
        results = []
        for pool, seconds in zip(pools, times, strict=True):
            time.sleep(0.15)  # the threads of the last contender stop spinning
            elapsed, result = pool.submit(_timed, method, *args).result()
            seconds.append(elapsed)
            results.append(result)
        for result, tolerance in zip(results[1:], SAME_LOSS, strict=False):
            if result is not None and not math.isclose(result, results[0], rel_tol=tolerance):
                sys.exit(f"error: the contenders disagree in {method}: {results}")
    return times


def show(job: str, times: Times, scale: float = 1, note: str = "") -> None:
    medians = [statistics.median(row) for row in times]
    cells = [
        f"{median * scale:.4g}" + (f" ±{np.ptp(row) / median / 2:.0%}" if len(row) > 1 else "")
        for median, row in zip(medians, times, strict=True)
    ]
    if len(times) >= 2:
        cells.insert(2, f"{medians[1] / medians[0]:.2f}")
    if len(times) == 4:
        cells.append(f"{min(medians[1], medians[3]) / medians[2]:.2f}")
    print("", job, *[*cells, *[""] * 5][:6], note, "", sep=" | ", flush=True)


def write_texts(folder: Path) -> None:
    """For `char`, PTB's training text. For `words`, 50,000 made-up words under Zipf's law."""
    (folder / "ptb.txt").write_text(ptb_text("train"))
    random, K = np.random.default_rng(0), 49_998
    chances = 1 / np.arange(1, K + 1)
    ids = [*random.permutation(K), *random.choice(K, 10**6, p=chances / chances.sum())]
    (folder / "words.txt").write_text(" ".join(f"w{k}" for k in ids))


def until_first_update(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr or () if "words/s" in line)
        process.kill()
        return time.perf_counter() - start


def whole(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def compare(folder: Path, jobs: list[str], model: Path | None, gpu: int, rounds: int) -> None:
    def ours(name: str, flags: str, mixed: bool = False) -> tuple:
        flags += f" --seed 1 --out {{folder}}/{name}{'-mixed' * mixed}"
        return "ours", [flag.format(folder=folder) for flag in flags.split()], gpu, mixed

    def training(name: str, flags: str) -> Iterator[tuple]:
        for mixed in modes:
            yield ours(name, flags, mixed)
            yield "peer", folder / name / "model.npz", gpu, mixed

    write_texts(folder)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        modes = [False, True] if gpu >= 0 or pool.submit(_has_bfloat16).result() else [False]

    print(" | job | ours | PyTorch | ratio | ours mixed | PyTorch mixed | ratio | note |")
    print(" |---|--:|--:|--:|--:|--:|--:|---|")
    for name in (job for job in jobs if job in TRAINING):
        flags, windows = TRAINING[name]
        windows *= 1 if gpu < 0 else 8
        with workers(*training(name, flags)) as pools:
            race(pools, 1, "first_loss")
            race(pools, 1, "train", 2)
            times = race(pools, 2 * rounds - 1, "train", windows)
            memory = [[pool.submit(_peak_megabytes).result()] for pool in pools]
            size = 3000 if gpu < 0 else 12000
            best_rate = 2 * size**3 / min(race(pools[:1], 4, "multiply", size)[0])
        with np.load(folder / name / "model.npz") as saved:
            recipe, K = json.loads(str(saved["recipe"])), len(saved["l3/b"])
        H, words = recipe["unit"], recipe["batchsize"] * recipe["bproplen"] * windows
        share = 6 * words * H * (16 * H + K) / statistics.median(times[0]) / best_rate
        note = f"{share:.0%} of {best_rate / 1e9:.0f} GFLOP/s"
        show(f"train {name}, ms per update", times, 1000 / windows, note)
        if name == "blog":
            show("peak memory of that, MB", memory)

    if "stepwise" in jobs:
        with workers(ours("window", ""), ours("stepwise", "--stepwise")) as pools:
            race(pools, 1, "train", 2)
            window, stepwise = race(pools, rounds, "train", 5)
        ratio = statistics.median(stepwise) / statistics.median(window)
        show(
            "train blog --stepwise, ms per update",
            [stepwise],
            1000 / 5,
            f"{ratio:.1f} × the window",
        )

    if model is None:
        with workers(ours("untrained", "")):
            model = folder / "untrained" / "model.npz"
    lines = ptb_text("train").splitlines()[:10_000]
    for method, title, warm_up, work in (
        ("evaluate", "evaluate the validation split, s", 3000, 73_760),
        ("score", "score 10,000 sentences, s", lines[:100], lines),
        ("generate", "generate 1,000 words, s", 10, 1000),
        ("line", "score one line, ms", lines[:5], lines[-100:]),
    ):
        if method in jobs:
            sides = [(side, model, gpu, mixed) for mixed in modes for side in ("ours", "peer")]
            with workers(*sides) as pools:
                race(pools, 1, method, warm_up)
                show(title, race(pools, rounds, method, work), 10 if method == "line" else 1)

    if "start" in jobs:
        gentxt = [
            sys.executable,
            str(ROOT / "gentxt.py"),
            f"-g={gpu}",
            f"-m={model}",
            "--length=20",
        ]
        show("gentxt.py for 20 words, s", [[whole(gentxt) for _ in range(rounds)]])
        train = [sys.executable, str(ROOT / "train_ptb.py"), f"-g={gpu}", f"-o={folder / 'start'}"]
        times = [[until_first_update([*train[:-1], f"{train[-1]}{k}"]) for k in range(rounds)]]
        show("train_ptb.py to its first update, s", times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("--jobs", nargs="+", choices=JOBS, default=JOBS, help="default: all")
    add("--model", type=Path, help="LSTM of PTB for the later jobs (default: blog, untrained)")
    add("--gpu", type=int, default=-1, help="number of the GPU (default -1: the CPU)")
    add("--rounds", type=int, default=3, help="for training, twice this less one (default 3)")
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch), **vars(parser.parse_args()))
