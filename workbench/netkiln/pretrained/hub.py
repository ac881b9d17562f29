"""Files from the Hugging Face hub, through its own client and cache. A file in the cache needs no network."""

import hashlib
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from netkiln.errors import FileError, FormatError

# It is told the bytes of a file that have come, and how many there are. What it raises ends the download.
OnProgress = Callable[[int, int], None]
NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def cached(repository: str, name: str) -> Path | bool:
    """The file; or whether it may exist."""
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository, name)
    return Path(found) if isinstance(found, str) else found is None


def download(repository: str, name: str, on_progress: OnProgress | None) -> Path | None:
    """None if the repository has no such file."""
    from huggingface_hub import constants, errors, hf_hub_download

    # The client's other transport, Xet, reports from threads of its own, where an error would not end it.
    was_off = constants.HF_HUB_DISABLE_XET
    constants.HF_HUB_DISABLE_XET = was_off or on_progress is not None
    try:
        return Path(hf_hub_download(repository, name, tqdm_class=on_progress and _bar(on_progress)))
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise FileError(
            f"There is no folder {repository}, and the hub has no open model of that name. Check the spelling. A "
            "private or gated model needs `hf auth login` first."
        ) from None
    except Exception as error:  # the client lets those of its transports through
        # A mirror of the hub may not say what it lacks. Every repository that is a model has a config.json.
        response = getattr(error.__cause__ or error, "response", None)
        if getattr(response, "status_code", None) == 404 and name != "config.json":
            return None
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise FileError(
            f"{repository} could not be downloaded ({cause:.200}). "
            "Check the connection and try again, or copy the model's folder from another computer and give its path."
        ) from None
    finally:
        constants.HF_HUB_DISABLE_XET = was_off


def _bar(on_progress: OnProgress) -> Any:
    from huggingface_hub.utils.tqdm import tqdm

    class Reporting(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            self.done = options.get("initial", 0)  # its own count stands still where bars are switched off
            super().__init__(*arguments, **options | {"file": io.StringIO()})  # type: ignore[no-untyped-call]

        def update(self, n: Any = 1) -> None:
            self.done += n or 0
            on_progress(int(self.done), int(self.total or 0))

    return Reporting


def is_whole(path: Path, contents: bytes) -> bool:
    """The cache names a file by its SHA-256, or by its hash in Git. Where it cannot make links, there is no name."""
    name = path.resolve().name
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", name) or hashlib.sha256(contents).hexdigest() == name:
        return True
    return (
        hashlib.new("sha1" if len(name) == 40 else "sha256", b"blob %d\0" % len(contents) + contents).hexdigest()
        == name
    )


def discarded(repository: str, path: Path, why: str) -> FormatError:
    """Takes a damaged file out of the cache, which would otherwise hand it out for ever."""
    try:
        for each in (path.resolve(), path):
            each.unlink(missing_ok=True)
        advice = "That copy has been removed, so asking again downloads it anew."
    except OSError:
        advice = f"Delete {path.resolve()}, and ask again."
    return FormatError(f"The download of {repository} is damaged: {path.name} {why}. {advice}")
