"""Standard output, which on Windows has an encoding of one alphabet once it goes to a file or a pipe."""

import io
import os
import sys


def print_safely(text: str, end: str = "\n") -> None:
    """Prints. A letter that the encoding lacks becomes "?", since that is no reason to end a training."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), end=end, flush=True)


def redirect_as_utf8() -> None:
    """For a command, so that `> FILE` holds the same bytes on every system. $PYTHONIOENCODING still has its say."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        encoding = None if os.environ.get("PYTHONIOENCODING") else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors=sys.stdout.errors, newline="\n")
