"""Files that appear whole or not at all, even if the writer is killed or has a twin."""

import glob
import gzip
import os
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..errors import LaeError, blaming

# A finishing twin sweeps our temporary file away; each can do so only once.
_ATTEMPTS = 20
GZIP_MAGIC = b"\x1f\x8b"


def check_writable(path: Path) -> None:
    """Make ``path``'s folder, and refuse now if the file could not be written."""
    if os.path.isdir(path):
        raise LaeError(f"{path}: the output is a folder; give a file name")
    with blaming(path, "cannot write the output"):
        path.parent.mkdir(parents=True, exist_ok=True)
        probe = _temporary(path)
        probe.touch()
        probe.unlink(missing_ok=True)


def write_atomically(path: Path, write: Callable[[Path], object]) -> None:
    """Have ``write`` make the file under a temporary name, then rename it to ``path``.

    It is gzipped if ``path`` ends in ``.gz``.
    """
    with blaming(path, "cannot write the output"):
        path.parent.mkdir(parents=True, exist_ok=True)
        for attempts_left in reversed(range(_ATTEMPTS)):
            temporary = _temporary(path)
            temporary.touch()
            try:
                write(temporary)
                _finish(temporary, path)
                break
            except OSError:
                if temporary.exists() or not attempts_left:
                    raise
            finally:
                temporary.unlink(missing_ok=True)
    sweep(path)


def _finish(temporary: Path, path: Path) -> None:
    if path.suffix == ".gz":
        with open(temporary, "rb") as plain:
            temporary.unlink()
            with gzip.open(temporary, "wb", compresslevel=6) as packed:
                shutil.copyfileobj(plain, packed)
    with open(temporary, "rb") as stream:
        os.fsync(stream.fileno())  # Or a crash could leave the new name on a file of zeros.
    os.replace(temporary, path)


def write_bytes(path: Path, content: bytes) -> None:
    write_atomically(path, lambda temporary: temporary.write_bytes(content))


def sweep(path: Path) -> None:
    """Remove what killed writers of ``path`` left behind.

    A live twin's file goes too, and it writes again: not all of DESI's disks have locks.
    """
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.part"):
        with suppress(OSError):
            leftover.unlink()


def _temporary(path: Path) -> Path:
    """A name that matches no glob for a finished file."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
