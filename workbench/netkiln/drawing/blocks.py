"""What a result is made of. Every block has plain text and HTML, in which whatever it was given stays text."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Literal, Protocol

from netkiln.arguments import advising
from netkiln.drawing.svg import BLUE, ORANGE, shortened
from netkiln.errors import FileError
from netkiln.files import replacing

WIDTH = 110  # of printed text
# With this a browser would run no script and fetch nothing, even if the page asked it to.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _plain(text: str) -> str:
    """A control character could command a terminal, and half a surrogate pair cannot be written."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _markup(text: str) -> str:
    return escape(_plain(text))


class Block(Protocol):
    def text(self) -> str: ...

    def html(self) -> str: ...


@dataclass(frozen=True)
class Prose:
    words: str
    tone: Literal["plain", "quiet", "warning"] = "plain"

    def text(self) -> str:
        return textwrap.fill("Warning: " * (self.tone == "warning") + _plain(self.words), WIDTH)

    def html(self) -> str:
        return f'<p class="nk-is-{self.tone}">{_markup(self.words)}</p>'


@dataclass(frozen=True)
class Listing:
    """A table of texts. The columns at the positions `left` hold words, and the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)

    def text(self) -> str:
        lines = [[shortened(_plain(cell), 70) for cell in row] for row in (self.header, *self.rows)]
        forms = [f"{'<' if i in self.left else '>'}{max(map(len, x))}" for i, x in enumerate(zip(*lines, strict=True))]
        return "\n".join("  " + "  ".join(map(format, row, forms)).rstrip() for row in lines)

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            classes = (' class="nk-is-words"' * (i in self.left) for i in range(len(row)))
            cells = (f"<{tag}{kind}>{_markup(cell)}</{tag}>" for kind, cell in zip(classes, row, strict=True))
            return f"<tr>{''.join(cells)}</tr>"

        head, body = line("th", self.header), "".join(line("td", row) for row in self.rows)
        return f'<div class="nk-is-table"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


@dataclass(frozen=True)
class Figure:
    """`address` is a chart's, or a thumbnail. Printing leaves it out. A `width` enlarges it, with sharp pixels."""

    caption: str
    address: str
    width: int | None = None

    def text(self) -> str:
        return ""

    def html(self) -> str:
        caption, size = _markup(self.caption), f' width="{self.width}"' * bool(self.width)
        image = f'<img alt="{caption}" src="{escape(self.address)}"{size}>'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"


@dataclass(frozen=True)
class Figures:
    """Side by side, as far as there is room."""

    figures: Sequence[Figure]

    def text(self) -> str:
        return ""

    def html(self) -> str:
        return f'<div class="nk-is-row">{"".join(each.html() for each in self.figures)}</div>'


@dataclass(frozen=True)
class Either:
    """One block for print, and another in its place on a page."""

    printed: Block | None
    drawn: Block

    def text(self) -> str:
        return self.printed.text() if self.printed else ""

    def html(self) -> str:
        return self.drawn.html()


@dataclass(frozen=True)
class Shaded:
    """A text whose pieces are blue or orange, by the sign and the size of an amount for each."""

    pieces: Sequence[str]
    amounts: Sequence[float]
    between: str = " "

    def text(self) -> str:
        return _plain(self.between.join(self.pieces))

    def html(self) -> str:
        largest, spans = max(map(abs, self.amounts), default=0) or 1, []
        for piece, amount in zip(self.pieces, self.amounts, strict=True):
            colour = f"{BLUE if amount > 0 else ORANGE}{round(170 * abs(amount) / largest):02x}"
            spans.append(f'<span style="background:{colour}" title="{amount:+.3g}">{_markup(piece)}</span>')
        return f'<p style="font-size:1.15em;white-space:pre-wrap">{self.between.join(spans)}</p>'


@dataclass(frozen=True)
class Section:
    """One without a title is only its blocks."""

    title: str
    blocks: Sequence[Block]

    def text(self) -> str:
        body = "\n".join(filter(None, (each.text() for each in self.blocks)))
        return f"{_plain(self.title)}\n{'-' * len(self.title)}\n{body}" if self.title and body else body

    def html(self) -> str:
        heading = f"<h3>{_markup(self.title)}</h3>" * bool(self.title)
        return heading + "".join(each.html() for each in self.blocks)


def html_of(blocks: Sequence[Block], title: str = "") -> str:
    """With its style sheet. The two other classes keep MathJax from reading dollar signs in a name."""
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    body = f"<h2>{_markup(title)}</h2>" * bool(title) + "".join(each.html() for each in blocks)
    return f'<div class="nk-document tex2jax_ignore mathjax_ignore"><style>{style}</style>{body}</div>'


class Document:
    """A result that prints, shows in a notebook, and saves as a page."""

    def __init__(self, title: str, sections: Sequence[Section]) -> None:
        self.title, self.sections = title, sections

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [_plain(self.title), *(each.text() for each in self.sections)]))

    def _repr_html_(self) -> str:
        return html_of(self.sections, self.title)

    @advising
    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the result, with its charts, as one web page that works offline and needs no other file.

        The page can show rows of your data, so share it only as you would share the data.

        Args:
            path: The file's name, which must end in .html. A file that has this name is replaced.

        Example:
            >>> from pathlib import Path
            >>> data = nk.data.sample("penguins")
            >>> model = nk.template(data).replace(epochs=1).fit(progress=False)
            >>> model.report(data).save("report.html")
            >>> "Worst mistakes" in Path("report.html").read_text("utf-8")
            True
        """
        given: Any = path
        if not isinstance(given, str | os.PathLike) or not os.fsdecode(given).lower().endswith((".html", ".htm")):
            raise FileError(f"save writes a web page, and needs a file name that ends in .html, not {path!r:.80}.")
        page = (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>{_markup(self.title)}</title>'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
            f'</head><body style="margin: 24px auto; padding: 0 16px; max-width: 1080px">'
            f"{self._repr_html_()}</body></html>"
        )
        with replacing(os.fsdecode(path)) as target:
            target.write(page.encode())
