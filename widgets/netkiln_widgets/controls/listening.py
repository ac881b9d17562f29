"""The JavaScript module of an anywidget that the kernel keeps up to date."""

from pathlib import Path


def module_of(*files: Path) -> str:
    """One text, since anywidget loads it from a blob, where imports do not resolve.

    It can use `keepListening` and `make`.
    """
    shared = (Path(__file__).with_name(f"{name}.js") for name in ("listening", "elements"))
    return "\n".join(each.read_text(encoding="utf-8") for each in (*shared, *files))
