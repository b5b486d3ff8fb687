"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class LaeError(Exception):
    """Bad input or a failed job. The message names the file and the cause."""

    #: Set on the copies that MPI ranks other than the first raise, so that it is printed once.
    echo = False


@contextmanager
def blaming(path: object, problem: str, *also: type[Exception]) -> Iterator[None]:
    """Turn an OSError, or one of ``also``, into a one-line LaeError about ``path``."""
    kinds: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except kinds as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
        raise LaeError(f"{path}: {problem} ({cause or type(error).__name__})") from error
