"""Write PTB's three files into a folder."""

import argparse
import sys
from pathlib import Path

from ptb_data.ptb import SHA256, is_ptb, ptb_text
from ptb_data.text import InputError

parser = argparse.ArgumentParser(prog="python -m ptb_data", description=__doc__)
parser.add_argument("folder", type=Path, help="gets ptb.train.txt, ptb.valid.txt, ptb.test.txt")
folder = parser.parse_args().folder
try:
    folder.mkdir(parents=True, exist_ok=True)
    for split in SHA256:
        path = folder / f"ptb.{split}.txt"
        if path.exists() and not is_ptb(split, path.read_bytes()):
            raise InputError(f"{path} exists and lacks PTB's SHA-256 checksum; move it away first")
        path.write_bytes(ptb_text(split).encode())
except (InputError, OSError) as error:
    sys.exit(f"error: {error}")
