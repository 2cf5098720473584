"""Glyphs that share a place, and hyphens at a line's end."""

import pytest

from loaded_files import load_files
from pdf_files import line, pdf

#: Of Helvetica, in thousandths of its size.
WIDTHS = {"A": 667, "l": 222, " ": 278, "1": 556, "0": 556, "f": 278, "e": 556, "s": 500}
ACUTE, DIAERESIS, CEDILLA = b"\xb4", b"\xa8", b"\xb8"


def glyph_by_glyph(text, shifts):
    content, x = b"", 72
    for character in text:
        content += b"".join(line(character, 700, x=x + shift) for shift in shifts)
        x += WIDTHS[character] / 100
    return content


def kerned(parts):
    return b"BT /F1 10 Tf 72 700 Td [%s] TJ ET" % parts


def wrapped(*lines):
    return b"".join(line(text, 700 - 12 * number) for number, text in enumerate(lines))


TEXT = "All fees 1100"
PAGES = {
    "once": (glyph_by_glyph(TEXT, [0]), TEXT),
    "each glyph twice": (glyph_by_glyph(TEXT, [0, 0.3]), TEXT),
    "each glyph four times": (glyph_by_glyph(TEXT, [0, 0.2, 0.4, 0]), TEXT),
    "a line twice": (line(TEXT, 700) + line(TEXT, 700, x=72.3), TEXT),
    "a shadow": (line(TEXT, 699, x=73) + line(TEXT, 700), TEXT),
    "a paragraph twice": (wrapped("One", "Two") * 2, "One\nTwo"),
    "one word again": (line(TEXT, 700) + line("fees", 700, x=86.1), TEXT),
    "some letters first": (line("A", 700) + line("f", 700, x=85.9) + line(TEXT, 700), TEXT),
    "backed up": (kerned(b"(A) 650 (All) 430 (ll)"), "All"),
    "another number on top": (line("1000", 700) + line("1500", 700), "1000 1500"),
    "equal lines": (wrapped("Yes", "Yes"), "Yes\nYes"),
    "accent first": (
        kerned(b"(caf) -111 (%s) 444 (e Gr) -111 (%s) 444 (un)" % (ACUTE, DIAERESIS)),
        "café Grün",
    ),
    "accent second": (kerned(b"(Franc) 416 (%s) -83 (ais)" % CEDILLA), "Français"),
    "accent raised and last": (
        line("Ecole", 700) + line(ACUTE.decode("cp1252"), 702.5, x=73.7),
        "École",
    ),
    "accents beside letters": (line("a^b `c` ~d", 700), "a^b `c` ~d"),
    "broken word": (wrapped("the docu-", "ment"), "the document"),
    "spelled so elsewhere": (wrapped("Co-op or co-", "op"), "Co-op or co-op"),
    "whole elsewhere": (
        wrapped("data base, database, data-", "base"),
        "data base, database, database",
    ),
    "two words": (wrapped("a long term, long-", "term"), "a long term, long-term"),
    "mail": (wrapped("to help-", "desk@example.com"), "to help-desk@example.com"),
    "web": (wrapped("example.com/sign-", "up now"), "example.com/sign-up now"),
    "chain": (wrapped("state-of-", "the-art"), "state-of-the-art"),
    "prefix": (wrapped("self-", "service"), "self-service"),
    "names and numbers": (wrapped("Rhein-", "Main, ISO-", "9001"), "Rhein-Main, ISO-9001"),
    "left open": (wrapped("Ein-", "und Ausgang"), "Ein-\nund Ausgang"),
    "dash": (wrapped("this -", "that"), "this -\nthat"),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    files = {f"{name}.pdf": pdf(page) for name, (page, _) in PAGES.items()}
    return load_files(tmp_path_factory.mktemp("pdf"), files)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_gives_the_words_that_a_reader_sees(loaded, name):
    assert loaded.row(f"{name}.pdf")["text"] == PAGES[name][1] + "\n\f\n"
