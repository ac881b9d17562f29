"""Which encoding a file's text is in."""

import codecs
import re

import chardet

WESTERN = "Windows-1252"
# chardet's guesses, and the page that each is read in. Any other counts as Western, since one accent can pass for any
# script, and two files of one kind would get different guesses.
_PAGES = {
    guess: page
    for page, guesses in {
        "Windows-1251": "windows-1251 maccyrillic",
        "cp932": "cp932 shift_jis shift_jis_2004",
        "cp949": "cp949 euc-kr",
        "GB18030": "gb18030 gb2312",
        "Big5": "big5 big5hkscs cp950",
    }.items()
    for guess in guesses.split()
}
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF32_BE: "utf-32"}
_MARKS |= {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}  # last, since UTF-32's begins alike
_CONTROLS = re.compile(r"[\0-\x08\x0e-\x1f]")
# Western accents stand among plain letters. Not so a run of another script, an accent in UTF-8, or Polish Ł, Ą, ł, ą.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{3}|\xc3[\x80-\xbf]|[\xa3\xa5\xb3\xb9][a-z\xe0-\xff]")
_EVIDENCE = 2_000  # bytes, since chardet is slow


def encoding_of(data: bytes) -> str | None:
    """None if it is not text."""
    head = data[:50_000]
    if marked := [name for mark, name in _MARKS.items() if head.startswith(mark)]:
        return marked[0]
    even, odd = head[::2].count(0), head[1::2].count(0)  # in UTF-16, half of each digit and separator is zero
    wide = ("utf-16-le" if odd > even else "utf-16-be") if abs(odd - even) > len(head) / 10 else None
    letters = head.decode(wide or "latin-1", "replace")
    has_controls = len(_CONTROLS.findall(letters)) > len(letters) / 100
    if wide or data.isascii():
        return None if has_controls else wide or "utf-8"
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return None if has_controls else _code_page(data, error)
    return "utf-8"  # which binary data hardly ever is


def _code_page(data: bytes, error: UnicodeDecodeError) -> str:
    # Only the cells that tell, which numbers would drown. The one accent may be on the last line.
    cells = re.split(rb"[\r\n,;\t]", data[max(error.start - 1_000, 0) : error.start + 200_000])
    evidence = b" ".join(dict.fromkeys(each for each in cells if not each.isascii()))[:_EVIDENCE]
    guess = (chardet.detect(evidence)["encoding"] or "").lower()
    is_cut_off = guess == "utf-8" and error.end == len(data)
    return guess if is_cut_off else _PAGES.get(guess, WESTERN)


def is_likely(name: str, data: bytes) -> bool:
    """Whether the guess needs no warning."""
    return name.startswith("utf") or (name == WESTERN and not _NOT_WESTERN.search(data))
