"""Run the GPU tests, the benchmark and an epoch of the small preset, and write gpu-report.md."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent


def report(gpu: int, scratch: str) -> bool:
    """Every step runs even if an earlier one fails. Their time limits add up to 14.5 minutes."""
    python, device = sys.executable, f"--gpu={gpu}"
    epoch = ["--preset=small", "--epoch=1", "--seed=1", f"--out={scratch}"]
    steps = {
        "Machine": (20, [python, "-c", "import cupy; cupy.show_config()"]),
        "Tests": (450, [python, "-m", "pytest", "-q", "-m", "gpu", device]),
        "One epoch of small": (100, [python, "train_ptb.py", device, *epoch]),
        "Benchmark": (300, [python, "-m", "benchmarks.compare", device]),
    }
    passed = True
    with open("gpu-report.md", "w", buffering=1) as file:
        for title, (limit, command) in steps.items():
            start = time.monotonic()
            print(f"## {title}\n\n```", file=file)
            try:
                done = subprocess.run(command, cwd=ROOT, stdout=file, stderr=file, timeout=limit)
                outcome = "failed" if done.returncode else "passed"
            except subprocess.TimeoutExpired:
                outcome = "timed out"
            passed &= outcome == "passed"
            summary = f"{title}: {outcome} after {time.monotonic() - start:.0f} s"
            print(f"```\n\n{summary}\n", file=file)
            print(summary, flush=True)
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_report", description=__doc__)
    parser.add_argument("--gpu", type=int, default=0, help="number of the GPU (default 0)")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not report(parser.parse_args().gpu, folder))
