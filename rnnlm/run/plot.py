"""Plot the validation perplexity of several runs together."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ptb_data import InputError
from rnnlm import cli, saving

Log = list[dict[str, Any]]


def plot(curves: Mapping[str, tuple[Log, str]], path: Path, minutes: bool = False) -> None:
    """For each label, draw the perplexity in that log of that split: train, validation or test."""
    from matplotlib import ticker  # slow to import, and not needed until an epoch ends
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, drawn = figure.subplots(), {}
    for label, (log, split) in curves.items():
        if records := [record for record in log if f"{split}_perplexity" in record]:
            x = [record["seconds"] / 60 if minutes else record["epoch"] for record in records]
            y = [record[f"{split}_perplexity"] for record in records]
            (drawn[label.replace("$", r"\$")],) = axes.plot(x, y, "*" if split == "test" else ".-")
    axes.set(xlabel="minutes" if minutes else "epoch", ylabel="perplexity", yscale="log")
    if minutes:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(ticker.LogFormatter(minor_thresholds=(2, 1)))
    axes.grid(alpha=0.3, which="both")
    axes.legend(list(drawn.values()), list(drawn))
    with saving.replacing(path) as file:
        figure.savefig(file, format="png")


@cli.command
def main(argv: list[str] | None) -> None:
    parser = cli.Parser(__doc__, prog="python -m rnnlm.run.plot")
    add = parser.add_argument
    add("runs", nargs="+", type=Path, help="output folders, or their logs")
    add("--minutes", action="store_true", help="against time instead of epochs")
    add("--out", "-o", type=Path, default=Path("runs.png"), help="a PNG file (default runs.png)")
    args = parser.parse_args(argv)
    if args.out.suffix.lower() != ".png":
        raise InputError(f"--out must be a .png file, not {args.out}")
    curves = {}
    for run in args.runs:
        path = saving.newest(run / "log.jsonl") if run.is_dir() else run
        try:
            log = [json.loads(line) for line in path.read_bytes().splitlines()]
            log[0]["validation_perplexity"]
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path} is not the log of a run that has ended an epoch") from None
        label = str(run) if run.is_dir() or run.stem == "log" else run.stem
        curves[str(run) if label in curves else label] = log, "validation"
    plot(curves, args.out, args.minutes)


if __name__ == "__main__":
    main()
