"""What `load` makes of each kind of file. One run loads them all."""

import base64
import io

import matplotlib
import pytest
from matplotlib.figure import Figure

from loaded_files import load_files
from pdf_files import SCAN, line, pdf

MARKDOWN = "# Größe\n\nA café, and 日本語.\n\n## Next\n\nMore.\n"
PAGE = """<!DOCTYPE html><html><head><title> Refunds &amp;
returns </title><style>p { color: red }</style><script>track()</script></head><body>
<nav><a href="/">Home</a></nav><h1>Refunds</h1><p>Set max_size = 2<sup>7</sup> [or <b>more</b>]
in <a href="https://example.com/x">the form</a>. <img src="data:image/png;base64,AAAA" alt="A form">
<h2>Steps</h2><ul><li>Ask<li>Wait</ul><pre><code>C:\\_temp\\*</code></pre><p># is no heading"""
PAGE_TEXT = """# Refunds

Set max_size = 2^7 [or **more**] in the form. A form

## Steps

* Ask
* Wait

```
C:\\_temp\\*
```

\\# is no heading"""
WORD_PAGE = '<meta http-equiv=Content-Type content="text/html; charset=windows-1252"><p>“Café”'
REPORT = [
    line("Annual report", 740, 20)
    + line("Sales grew in every re-", 710)
    + line("gion, and in Köln most.", 698)
    + line("Costs fell.", 674),
    line("Outlook", 740, 14) + line("More of the same.", 720),
]
REPORT_TEXT = """# Annual report

Sales grew in every region, and in Köln most.

Costs fell.
\f
## Outlook

More of the same.
\f
"""
OPERATORS = b"""BT /F1 10 Tf 12 TL 72 700 Td [(Ker) 20 (ned) -300 (words)] TJ (next line) '
1 0 (spaced out) " T* /Span << /ActualText (fine) >> BDC (Xne) Tj EMC ET
BT /F1 10 Tf 72 652 Td (2) Tj /F1 7 Tf 5.6 4 Td (7) Tj ET /Form Do"""


def plotted(font_type):
    """A PDF from another program, with its font embedded."""
    figure, file = Figure(), io.BytesIO()
    figure.text(0.1, 0.5, "Größe of the office, Привет")
    with matplotlib.rc_context({"pdf.fonttype": font_type}):
        figure.savefig(file, format="pdf")
    return file.getvalue()


READABLE = {
    "plain.md": (MARKDOWN.encode(), "Größe", MARKDOWN),
    "WINDOWS.MD": (MARKDOWN.replace("\n", "\r\n").encode("utf-8-sig"), "Größe", MARKDOWN),
    "utf16.markdown": (MARKDOWN.encode("utf-16"), "Größe", MARKDOWN),
    "matter.md": (b'---\ntitle: "A: b"\n---\n# C', "A: b", "# C"),
    "code.md": (b"```\n# no\n```\nYes\n===", "Yes", "```\n# no\n```\nYes\n==="),
    "notes v1.2.txt": (b"# one\rtwo", "notes v1.2", "# one\ntwo"),
    "README": (b"Read me.", "README", "Read me."),
    "empty.txt": (b"", "empty", ""),
    "page.html": (PAGE.encode(), "Refunds & returns", PAGE_TEXT),
    "word.htm": (WORD_PAGE.encode("cp1252"), "word", "“Café”"),
    "nested.html": (b"<div>" * 500 + b"<h3>Deep</h3>", "Deep", "### Deep"),
    "report.pdf": (pdf(*REPORT), "Annual report", REPORT_TEXT),
    "titled.pdf": (pdf(*REPORT, title="Bericht für 2026"), "Bericht für 2026", REPORT_TEXT),
    "restricted.pdf": (pdf(*REPORT, password=""), "Annual report", REPORT_TEXT),
    "download": (pdf(*REPORT), "Annual report", REPORT_TEXT),
    "operators.pdf": (
        pdf(OPERATORS, form=line("in a form", 640)),
        "operators",
        "Kerned words\nnext line\nspaced out\nfine\n2^7\nin a form\n\f\n",
    ),
    "circle.pdf": (pdf(b"/Form Do", form=line("Once", 700) + b"/Form Do"), "circle", "Once\n\f\n"),
    "recognized.pdf": (
        pdf(b"q " + SCAN + b" Q 3 Tr " + line("OCR", 700)),
        "recognized",
        "OCR\n\f\n",
    ),
    "half-scanned.pdf": (pdf(line("Cover", 700), SCAN), "half-scanned", "Cover\n\f\n\f\n"),
    "gaps.pdf": (
        pdf(b"", line("# 2", 700), b"", line("4", 700)),
        "gaps",
        "\f\n\\# 2\n\f\n\f\n4\n\f\n",
    ),
    "truetype.pdf": (plotted(42), "truetype", "Größe of the office, Привет\n\f\n"),
    "type3.pdf": (plotted(3), "type3", "Größe of the office, Привет\n\f\n"),
}
UNREADABLE = {
    "locked.pdf": (pdf(*REPORT, password="secret"), "the PDF is encrypted"),
    "scanned.pdf": (pdf(SCAN), "if it is scanned, it needs OCR"),
    "cut.pdf": (pdf(*REPORT)[:-400], "its end is missing"),
    "hollow.pdf": (b"%PDF-1.4\n%%EOF", "its pages cannot be found"),
    "login.pdf": (b"<html>Please sign in", "named as a PDF, but is not one"),
    "cipher.pdf": (pdf(line("\x01\x02\x03", 700)), "do not say which characters"),
    "binary.txt": (b"\x89PNG\x00\x00", "not text"),
    "latin.txt": ("Café".encode("cp1252"), "save it as UTF-8"),
    "wrong.html": (b"<meta charset=shift_jis><p>\x82\xff", "not Shift_JIS text"),
    "old.doc": (b"", "save it as .docx"),
    "spans.html": (b"<table><tr>" + b"<td colspan=1000>a" * 99 + b"<tr>" * 99, "5 million cells"),
    "deep.html": (b"<span>" * 600, "more than 512 elements deep"),
    "deeper.html": (b"<div>" * 200_000, "more than 512 elements deep"),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    files = {name: content for name, (content, *_) in (READABLE | UNREADABLE).items()}
    return load_files(tmp_path_factory.mktemp("formats"), files)


@pytest.mark.parametrize("name", READABLE)
def test_a_readable_file_gives_its_title_and_text(loaded, name):
    row = loaded.row(name)
    assert (row["title"], row["text"]) == READABLE[name][1:]


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_file_is_a_dead_letter_with_its_cause_and_bytes(loaded, name):
    content, cause = UNREADABLE[name]
    letter = loaded.letters[name]
    assert cause in letter["cause"]
    assert (letter["table"], base64.b64decode(letter["data_base64"])) == ("kb.documents", content)


def test_scanned_pages_among_others_are_reported(loaded):
    [warning] = [line for line in loaded.log.splitlines() if "need OCR" in line]
    assert "half-scanned.pdf" in warning
