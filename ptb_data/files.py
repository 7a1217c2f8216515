"""Files, folders and pipes -> text."""

import codecs
import importlib
import io
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ptb_data.messages import InputError

SPLITS = ("train", "valid", "test")
MAX_BYTES = 500_000_000
BLOCK_BYTES = 2**19
DECOMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
Block = tuple[bytes, bool]  # and whether it is the last

# Text has no NULs (UTF-16 read as UTF-8 has many), so one search finds them and bad bytes alike.
codecs.register_error("as_nul", lambda error: ("\0", error.end))  # type: ignore[attr-defined]


def find_files(path: Path) -> list[list[Path]]:
    """The files of each of the three splits, or those of one text that is still to be cut."""
    if not path.is_dir():
        return [[path]]
    texts = {}  # by name without the compression's suffix; a plain file before its packed copy
    for file in sorted(path.iterdir(), reverse=True):
        name = file.stem if file.suffix.lower() in DECOMPRESSORS else file.name
        if name.lower().endswith((".txt", ".tokens", ".raw")) and not name.startswith("."):
            texts[name] = file
    names = sorted(texts)

    # Such as train.txt, ptb.train.txt and wiki.train.tokens. One night_train.txt is just a text.
    found = (re.fullmatch(r"(.*[._-]|)(?:train|valid|test)(\.\w+)", name) for name in names)
    families = Counter(match.groups() for match in found if match)
    sets = sorted(family for family, count in families.items() if count > 1)
    if "train.txt" in texts or ("ptb.", ".txt") in sets:
        sets = [("" if "train.txt" in texts else "ptb.", ".txt")]
    if len(sets) > 1:
        raise InputError(f"{path} has the splits of several corpora; give each its own folder")
    if not names:
        raise InputError(f"{path} has no .txt files")
    if not sets:
        return [[texts[name] for name in names]]
    prefix, suffix = sets[0]
    wanted = [prefix + split + suffix for split in SPLITS]
    if missing := [name for name in wanted if name not in texts]:
        raise InputError(f"{path} needs {' and '.join(missing)} beside its other splits")
    return [[texts[name]] for name in wanted]


def read_text(paths: Sequence[Path | None], encoding: str) -> str:
    """The files as one text, with a newline after each line. None is standard input."""
    size, pieces = 0, []
    for path in paths:
        blocks = []
        for block, last in _blocks(path):
            blocks.append((block, last))
            size += len(block)
            if size > MAX_BYTES:
                limit = f"the limit of {MAX_BYTES // 10**6} MB"
                raise InputError(f"{path or 'standard input'} takes the text over {limit}")
        for lines in _decode(blocks, path, encoding):
            pieces += ["\n".join(lines), "\n"]
    return "".join(pieces)


def read_batches(path: Path | None, encoding: str) -> Iterator[list[str]]:
    """Lines, as many at a time as can be had without waiting."""
    return _decode(_blocks(path), path, encoding)


def _blocks(path: Path | None) -> Iterator[Block]:
    module = DECOMPRESSORS.get(path.suffix.lower(), "io") if path else "io"
    try:
        with importlib.import_module(module).open(path or os.dup(sys.stdin.fileno()), "rb") as file:
            on_disk = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            last = False
            while not last:
                block = file.read(BLOCK_BYTES) if on_disk else file.read1(BLOCK_BYTES)
                last = len(block) < BLOCK_BYTES if on_disk else not block
                yield block, last
    except Exception as error:  # each decompressor has errors of its own
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path or 'standard input'}: {cause}") from None


def _decode(blocks: Iterable[Block], path: Path | None, encoding: str) -> Iterator[list[str]]:
    to_text = codecs.getincrementaldecoder(encoding)("as_nul")
    decoder = io.IncrementalNewlineDecoder(to_text, translate=True)  # CRLF and CR become LF
    n_lines = 0
    unfinished: list[str] = []  # the pieces of a line
    for block, last in blocks:
        try:
            text = decoder.decode(block, final=last).replace("\ufeff", "")
        except UnicodeError:  # UTF-16 without a byte order mark
            text = "\0"
        if "\0" in text and block.startswith((b"PK\3\4", b"\x1f\x8b")):  # zip, gzip
            raise InputError(f"{path or 'standard input'} is an archive; unpack its text first")
        if "\0" in text:
            line = n_lines + text.count("\n", 0, text.index("\0")) + 1
            raise InputError(
                f"line {line} of {path or 'standard input'} is not {encoding} text; mend it, or if "
                "the whole file has another encoding, name it with --encoding (cp932, utf-16 ...)"
            )
        if last and not text.endswith("\n") and (text or any(unfinished)):
            text += "\n"
        *lines, rest = text.split("\n")
        if lines:
            lines[0], unfinished = "".join([*unfinished, lines[0]]), []
            n_lines += len(lines)
            yield lines
        unfinished.append(rest)
