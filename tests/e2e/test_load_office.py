"""Word, PowerPoint and Excel files, as python-docx, python-pptx, openpyxl and XlsxWriter save them.

What those cannot write is added as XML that follows ECMA-376.
"""

import io
from datetime import date, datetime, time, timedelta

import docx
import openpyxl
import pptx
import pytest
import xlsxwriter
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from loaded_files import load_files
from office_files import replaced, saved, with_part

BODY = "word/document.xml"
NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
EMPTY = saved(docx.Document())


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{run(text)}</w:p>"


def word_file(body):
    return replaced(EMPTY, BODY, "<w:body>", f"<w:body>{body}")


def handbook():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Internal"
    document.add_heading("Handbook", 0)
    document.add_heading("Fees & dues", 2)
    fee = document.add_paragraph("Pay ")
    fee.add_run("4").font.strike = True
    fee.add_run("0").font.strike = True
    fee.add_run("25 per m")
    fee.add_run("2").font.superscript = True
    document.add_comment(fee.runs[-1], "Too high?")
    document.add_paragraph("# of berths:\t12\nof boats: 9")
    for text, style in [("Ask", "Number"), ("by mail", "Bullet 2"), ("Wait", "Number")]:
        document.add_paragraph(text, f"List {style}")
    table = document.add_table(3, 3)
    table.cell(0, 0).merge(table.cell(1, 0)).text = "Port"
    table.cell(0, 1).merge(table.cell(0, 2)).text = "Fee"
    for cell, text in zip(table._cells[4:], ["S", "L", "Oslo", "1", "2"], strict=True):
        cell.text = text
    return saved(document)


HANDBOOK = """# Handbook

## Fees & dues

Pay ~~40~~ 25 per m^2[^comment1]

[^comment1]: Too high?

\\# of berths:\t12
of boats: 9

1. Ask
  * by mail
2. Wait

| Port | Fee / S | … / L |
| --- | --- | --- |
| Oslo | 1 | 2 |

Internal"""
TRACKED = f"""<w:p>{run("Due in ")}<w:del><w:r><w:delText>30</w:delText></w:r></w:del>
<w:ins>{run("14")}</w:ins><w:moveFrom>{run(" days")}</w:moveFrom><w:moveTo>{run(" days")}</w:moveTo>
</w:p><w:tbl><w:tr><w:tc>{paragraph("A")}</w:tc><w:tc>{paragraph("B")}</w:tc></w:tr>
<w:tr><w:trPr><w:del/></w:trPr><w:tc>{paragraph("gone")}</w:tc></w:tr><w:sdt><w:sdtContent>
<w:tr><w:trPr><w:gridBefore w:val="1"/></w:trPr><w:tc>{paragraph("b")}</w:tc></w:tr>
</w:sdtContent></w:sdt></w:tbl>"""
BOX = f"<w:txbxContent>{paragraph('In a box')}</w:txbxContent>"
BOXED = f"""<w:p><w:r><mc:AlternateContent><mc:Choice Requires="wps"><w:drawing>{BOX}</w:drawing>
</mc:Choice><mc:Fallback><w:pict>{BOX}</w:pict></mc:Fallback></mc:AlternateContent></w:r>
<w:hyperlink>{run("See e")}</w:hyperlink><w:r><w:noBreakHyphen/><w:t>mail </w:t>
<w:instrText>PAGEREF x</w:instrText></w:r><m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num>
<m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath></w:p>"""


def footnoted():
    file = word_file(
        f'<w:p>{run("Free")}<w:r><w:footnoteReference w:id="7"/></w:r></w:p>{paragraph("Next")}'
    )
    note = f'<w:footnote w:id="7">{paragraph("For a week.")}</w:footnote>'
    notes = f"<w:footnotes {NAMESPACE}>{note}</w:footnotes>".encode("utf-16")
    link = f'<Relationship Id="n" Type="{RELATIONSHIPS}/footnotes" Target="/word/Notes.xml"/>'
    file = replaced(file, "word/_rels/document.xml.rels", "<Relationship ", f"{link}<Relationship ")
    return with_part(file, "word/notes.xml", lambda _: notes)


def contract():
    def clause(text, level, number=90, style=""):
        list_ = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'
        return paragraph(text, style + list_)

    levels = "".join(
        f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{pattern}"/></w:lvl>'
        for level, (kind, pattern) in enumerate(
            [("upperRoman", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")]
        )
    )
    lists = f"""<w:abstractNum w:abstractNumId="90">{levels}</w:abstractNum>
    <w:num w:numId="90"><w:abstractNumId w:val="90"/></w:num>
    <w:num w:numId="91"><w:abstractNumId w:val="90"/>
    <w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>"""
    body = clause("Scope", 0, style='<w:pStyle w:val="Heading1"/>')
    body += "".join(map(clause, "ABCDE", [1, 2, 2, 1, 2])) + clause("F", 0, 91) + clause("G", 0, 91)
    return replaced(word_file(body), "word/numbering.xml", "<w:num ", f"{lists}<w:num ")


def deck():
    slides = (file := pptx.Presentation()).slides
    blank = slides.add_slide(file.slide_layouts[6])
    blank.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.text = "One\vTwo"
    data = CategoryChartData(number_format="0%")
    data.categories = ["North", "South"]
    data.add_series("Share", [0.07, 0.93])
    chart = blank.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, data).chart
    chart.chart_title.text_frame.text = "Sales"
    plan = slides.add_slide(file.slide_layouts[1])
    plan.shapes.title.text, plan.placeholders[1].text = "The plan", "Grow\nslowly"
    plan.placeholders[1].text_frame.paragraphs[1].level = 1
    plan.notes_slide.notes_text_frame.text = "Smile."
    slides._sldIdLst.insert(0, slides._sldIdLst[1])
    return saved(file)


DECK = """# The plan

* Grow
  * slowly

Notes: Smile.
\f
# Slide 2

One
Two

Sales

| | Share |
| --- | --- |
| North | 7% |
| South | 93% |
\f
"""
#: A value, its format, and its text.
VALUES = [
    (date(2026, 3, 1), "mm-dd-yy", "2026-03-01"),
    (date(2026, 3, 1), '[$-407]d"." mmmm', "2026-03-01"),
    (datetime(2026, 3, 1, 9, 30, 5), "d/m/yy h:mm", "2026-03-01 09:30:05"),
    (time(13, 45), "h:mm AM/PM", "13:45"),
    (timedelta(hours=26, minutes=5), "[h]:mm", "26:05"),
    (0.1 + 0.2, "General", "0.3"),
    (0.075, "0%", "7.5%"),
    (1234.567, "#,##0.00\\ [$€-407];[Red]-0", "1234.567 €"),
    (5, '"$"0', "$5"),
    (3, '0 "days"', "3 days"),
    (2_500_000, '0.0,,"M"', "2500000"),
    (1234, "00000", "01234"),
    (True, "General", "TRUE"),
    ("#N/A", "General", "#N/A"),
    ("=1+2", "General", "=1+2"),
]
VALUES_TEXT = "# Sheet\n\n| Value |\n| --- |\n" + "\n".join(f"| {it[2]} |" for it in VALUES)


def values(epoch=None):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    book.active.append(["Value"])
    for row, (value, code, _) in enumerate(VALUES, 2):
        book.active.cell(row, 1, value).number_format = code
    return saved(book)


def prices():
    book = openpyxl.Workbook()
    book.properties.title, sheet = "Price list", book.active
    cells = {"B1": "Valid in 2026", "B3": "Plan", "D3": "Fee", "B4": "Sea", "D4": 9, "D1048576": 5}
    for place, value in cells.items():
        sheet[place] = value
    sheet["D4"].font, sheet["D4"].comment = Font(strike=True), Comment("Ask first", "")
    book.create_sheet("Hidden").sheet_state = "hidden"
    book["Hidden"]["XFD9"] = "Far"
    return saved(book)


PRICES = """# Sheet

Valid in 2026

| Plan | Fee |
| --- | --- |
| Sea | ~~9~~ |
| | 5 |

Comment on D4: Ask first

# Hidden

| Far |
| --- |"""


def stacked():
    book = openpyxl.Workbook()
    fees = [["Plan", "Fee"], ["Sea", 9], [], ["Lake", "free"], [], ["Bay", 5], []]
    staff = [["Staff"], [], ["Name", "Port"], ["Al", "Oslo"], [], ["Bo", "Kiel"], []]
    for row in [*fees, *staff, ["Boat", "Flag"], ["Eir", "Norway"]]:
        book.active.append(row)
    book.active["A15"].font = book.active["B15"].font = Font(bold=True)
    return saved(book)


STACKED = """# Sheet

| Plan | Fee |
| --- | --- |
| Sea | 9 |
| Lake | free |
| Bay | 5 |

Staff

| Name | Port |
| --- | --- |
| Al | Oslo |
| Bo | Kiel |

| Boat | Flag |
| --- | --- |
| Eir | Norway |"""


def side_by_side():
    book = openpyxl.Workbook()
    for row in [
        ["Fees"],
        ["Plan", "Fee", None, "H1", "H2", None, "Taxes"],
        ["Sea", 9, None, 1, 2, None, "Land", "Tax"],
        ["Bay", 5, None, 3, 4, None, "Norway", 25],
        ["Sum", 14],
    ]:
        book.active.append(row)
    return saved(book)


SIDE_BY_SIDE = """# Sheet

Fees

| Plan | Fee | H1 | H2 |
| --- | --- | --- | --- |
| Sea | 9 | 1 | 2 |
| Bay | 5 | 3 | 4 |
| Sum | 14 | | |

Taxes

| Land | Tax |
| --- | --- |
| Norway | 25 |"""


def written(fill):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        fill(book, book.add_worksheet("S"))
    return file.getvalue()


def calculated(book, sheet):
    sheet.write_rich_string("A1", "Now ", book.add_format({"font_strikeout": True}), "free")
    sheet.write("B1", "a\rb _x0041_")
    sheet.write_formula("A2", "=1+2", None, 3)
    sheet.write_formula("B2", '="o"&"k"', None, "ok")
    sheet.insert_textbox("D4", "In a box")


READABLE = {
    "handbook.docx": (handbook(), "Handbook", HANDBOOK),
    "tracked.docx": (
        word_file(TRACKED),
        "tracked",
        "Due in 14 days\n\n| A | B |\n| --- | --- |\n| | b |",
    ),
    "boxed.DOCX": (word_file(BOXED), "boxed", "See e-mail (1)/(2)\n\nIn a box"),
    "notes.docx": (footnoted(), "notes", "Free[^1]\n\n[^1]: For a week.\n\nNext"),
    "contract.docx": (
        contract(),
        "Scope",
        "# I. Scope\n\n  I.1 A\n    (a) B\n    (b) C\n  I.2 D\n    (a) E\nIX. F\nX. G",
    ),
    "empty.docx": (EMPTY, "empty", ""),
    "inserted.docx": (word_file(paragraph("A") + "<w:altChunk/>"), "inserted", "A"),
    "nested.docx": (
        word_file("<w:tbl><w:tr><w:tc>" * 83 + paragraph("A") * 2 + "</w:tc></w:tr></w:tbl>" * 83),
        "nested",
        "A\n\nA",
    ),
    "deck.pptx": (deck(), "The plan", DECK),
    "values.xlsx": (values(), "values", VALUES_TEXT),
    "mac.xlsx": (values(CALENDAR_MAC_1904), "mac", VALUES_TEXT),
    "prices.xlsx": (prices(), "Price list", PRICES),
    "stacked.xlsx": (stacked(), "stacked", STACKED),
    "beside.xlsx": (side_by_side(), "beside", SIDE_BY_SIDE),
    "calculated.xlsx": (
        written(calculated),
        "calculated",
        "# S\n\n| Now ~~free~~ | a b _x0041_ |\n| --- | --- |\n| 3 | ok |\n\nIn a box",
    ),
}
#: The body's unpacked size, in the archive's directory.
SIZE_AT = EMPTY.rindex(BODY.encode()) - 22
UNREADABLE = {
    "locked.docx": (bytes.fromhex("d0cf11e0a1b11ae1"), "without a password"),
    "login.xlsx": (b"<html>Please sign in", "but is not one"),
    "cut.pptx": (deck()[:-100], "is damaged"),
    "sheet.docx": (values(), "another kind of Office file"),
    "unclosed.docx": (with_part(EMPTY, BODY, lambda xml: xml[:-30]), "is damaged"),
    "entity.docx": (word_file(paragraph("&file;")), "is damaged"),
    "deep.docx": (word_file("<w:sdt>" * 100_000), "more than 256 elements deep"),
    "huge.docx": (EMPTY[:SIZE_AT] + b"\0\0\0\x20" + EMPTY[SIZE_AT + 4 :], "more than 256 MiB"),
    "understated.docx": (EMPTY[:SIZE_AT] + b"\x09\0\0\0" + EMPTY[SIZE_AT + 4 :], "is damaged"),
    "wide.docx": (word_file(TRACKED.replace('"1"', f'"{2**64 - 1}"')), "over 5 million cells"),
    "repeated.xlsx": (
        written(lambda _, sheet: sheet.write_column("A1", ["a" * 32_000] * 600)),
        "larger than 16 MiB",
    ),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    files = {name: content for name, (content, *_) in (READABLE | UNREADABLE).items()}
    return load_files(tmp_path_factory.mktemp("office"), files)


@pytest.mark.parametrize("name", READABLE)
def test_an_office_file_gives_its_title_and_text(loaded, name):
    row = loaded.row(name)
    assert (row["title"], row["text"]) == READABLE[name][1:]
    assert row["format"] == name[-4:].lower()


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_office_file_that_is_damaged_or_past_a_limit_is_a_dead_letter(loaded, name):
    assert UNREADABLE[name][1] in loaded.letters[name]["cause"]


def test_a_file_inserted_into_a_document_is_reported(loaded):
    [warning] = [line for line in loaded.log.splitlines() if "inserted whole" in line]
    assert "inserted.docx" in warning
