"""Record a trace of tests/data again, from Chainer 1.1.0's own example, and compare the two.

Runs on Python 2.7. docs/since-2015.md has the commands. The new trace goes to standard output.
"""

# ruff: noqa: UP031 (Python 2.7 has no f-strings)

import argparse
import json
import os
import re
import shutil
import sys
import tempfile

import numpy as np

CONSTANTS = {  # the example's name -> the name in a trace's settings
    "n_epoch": "epoch",
    "n_units": "unit",
    "batchsize": "batchsize",
    "bprop_len": "bproplen",
    "grad_clip": "gradclip",
}


class Enough(Exception):
    """Leaves the example's loop, for a trace of the first updates only."""


def replace_once(source, pattern, replacement):
    source, count = re.subn(pattern, replacement, source, flags=re.MULTILINE)
    if count != 1:
        sys.exit("error: this is not Chainer 1.1.0's example: %d matches of %s" % (count, pattern))
    return source


def edited(source, settings):
    """The example with all of our changes: five constants, a seed, and two calls that record."""
    for constant, setting in CONSTANTS.items():
        source = replace_once(source, r"^(%s *= *)\d+" % constant, r"\g<1>%d" % settings[setting])
    # The links draw weights of their own when they are made, so the seed comes after that.
    source = replace_once(source, r"^for param in", r"np.random.seed(%d)\n\g<0>" % settings["seed"])
    source = replace_once(source, r"\.backward\(\)", r"\g<0>; record_update(accum_loss, optimizer)")
    return replace_once(source, r"evaluate\(valid_data\)", r"\g<0>; record_validation(perp)")


def write_corpus(ptb_folder, corpus, folder):
    """Write the trace's lines of each split, with <unk> for words that its training lines lack."""
    for split in ("train", "valid", "test"):
        name = "ptb.%s.txt" % split
        with open(os.path.join(ptb_folder, name)) as file:
            lines = [line.split() for line in file]
        if corpus != "whole":
            start, end = corpus[split + "_lines"]
            lines = lines[start:end]
        if split == "train":
            known = {word for line in lines for word in line}
        with open(os.path.join(folder, name), "w") as file:
            for line in lines:  # padded like PTB's, or the example would glue <eos> to a word
                file.write(" %s \n" % " ".join(word if word in known else "<unk>" for word in line))


def record(source, ptb_folder, old):
    """Run the example on the old trace's corpus and settings, and return the new trace."""
    new = {"corpus": old["corpus"], "settings": old["settings"], "window_loss": [], "grad_norm": []}

    def record_update(accum_loss, optimizer):
        new["window_loss"].append(float(accum_loss.data))
        new["grad_norm"].append(optimizer.compute_grads_norm())  # not yet clipped
        if "test_perplexity" not in old and len(new["window_loss"]) == len(old["window_loss"]):
            raise Enough

    def record_validation(perplexity):
        new.setdefault("validation_perplexity", []).append(perplexity)

    example = {"record_update": record_update, "record_validation": record_validation}  # globals
    folder, home, stdout = tempfile.mkdtemp(), os.getcwd(), sys.stdout
    try:
        write_corpus(ptb_folder, old["corpus"], folder)
        os.chdir(folder)  # the example reads its corpus from here,
        sys.argv, sys.stdout = ["train_ptb.py"], sys.stderr  # parses flags, and prints progress
        eval(compile(edited(source, old["settings"]), "train_ptb.py", "exec"), example)
        new["test_perplexity"], new["final_lr"] = example["test_perp"], example["optimizer"].lr
    except Enough:
        pass
    finally:
        sys.stdout = stdout
        os.chdir(home)
        shutil.rmtree(folder)
    new["n_vocab"] = len(example["vocab"])
    return new


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=argparse.FileType(), help="Chainer's train_ptb.py")
    parser.add_argument("ptb_folder", help="made by python -m ptb_data")
    parser.add_argument("trace", type=argparse.FileType(), help="excerpt.json or full.json")
    args = parser.parse_args()

    old = json.load(args.trace)
    new = record(args.example.read(), args.ptb_folder, old)
    print(json.dumps(new, sort_keys=True))
    for name in sorted(set(old) - {"corpus", "settings"}):
        difference = np.abs(np.divide(new[name], old[name], dtype=float) - 1).max()
        sys.stderr.write("%s: largest relative difference %.1e\n" % (name, difference))


if __name__ == "__main__":
    main()
