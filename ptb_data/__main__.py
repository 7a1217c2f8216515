"""Write PTB's three files into a folder."""

from pathlib import Path

from ptb_data import InputError
from ptb_data.ptb import SHA256, is_ptb, ptb_text
from rnnlm import cli


@cli.command
def main(argv: list[str] | None) -> None:
    parser = cli.Parser(__doc__, prog="python -m ptb_data")
    parser.add_argument("folder", type=Path, help="gets ptb.train.txt, ptb.valid.txt, ptb.test.txt")
    folder = parser.parse_args(argv).folder
    folder.mkdir(parents=True, exist_ok=True)
    for split in SHA256:
        path = folder / f"ptb.{split}.txt"
        if path.exists() and not is_ptb(split, path.read_bytes()):
            raise InputError(f"{path} exists and lacks PTB's SHA-256 checksum; move it away first")
        path.write_bytes(ptb_text(split).encode())


main()
