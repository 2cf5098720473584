"""Every cell's text is there once, in its column, whichever program holds the table."""

import random
import re
from dataclasses import dataclass

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import OxmlElement

from loaded_files import load_files
from office_files import saved

TABLES = 30
WORD = re.compile(r"w\d+x\d+[a-z]*")


@dataclass
class Cell:
    row: int
    column: int
    height: int
    width: int
    lines: list[str]
    inner: list[list[str]]

    def words(self):
        return WORD.findall(" ".join(self.lines + [word for row in self.inner for word in row]))

    def last(self):
        return self.row + self.height - 1, self.column + self.width - 1


@dataclass
class Grid:
    height: int
    width: int
    header_rows: int
    cells: list[Cell]


def random_grid(seed):
    """Cells that tile it. None reaches from the header into the body."""
    rng = random.Random(seed)
    height, width = rng.randint(2, 7), rng.randint(2, 6)
    grid = Grid(height, width, rng.randint(0, min(3, height - 1)), [])
    free = {(row, column) for row in range(height) for column in range(width)}
    while free:
        row, column = min(free)
        end = grid.header_rows if row < grid.header_rows else height
        tall, wide = (rng.choice([1, 1, 1, 2, 3]) for _ in range(2))
        covered = {(row + down, column + right) for down in range(tall) for right in range(wide)}
        if covered <= free and row + tall <= end and (tall, wide) != (height, width):
            free -= covered
            word = f"w{row}x{column}"
            kinds = [[word], [word], [""], [f"{word} | 5"], [f"# {word}"], [word, f"{word}b"]]
            is_nesting = rng.random() < 0.1
            inner = [[f"{word}{a}{b}" for b in "xy"] for a in "cd"] if is_nesting else []
            grid.cells.append(Cell(row, column, tall, wide, rng.choice(kinds), inner))
    return grid


def as_html(grid, seed):
    rng, rows = random.Random(seed), []
    for row in range(grid.height):
        cells = ""
        for cell in (cell for cell in grid.cells if cell.row == row):
            tag = "th" if row < grid.header_rows or rng.random() < 0.2 else "td"
            inner = "".join("<tr><td>" + "<td>".join(words) for words in cell.inner)
            text = rng.choice(["<br>", "<p>", "<li>"]).join(cell.lines)
            text += inner and f"<table>{inner}</table>"
            cells += f"<{tag} rowspan={cell.height} colspan='{cell.width}'>{text}</{tag}>"
        rows.append(f"<tr>{cells}</tr>")
    head, body = "".join(rows[: grid.header_rows]), "".join(rows[grid.header_rows :])
    forms = [head + body, f"<thead>{head}<tbody>{body}", f"<tfoot>{body}<thead>{head}"]
    return f"<table>{rng.choice(forms)}</table>".encode()


def as_word(grid, _):
    document = docx.Document()
    table = document.add_table(grid.height, grid.width)
    for cell in grid.cells:
        place = table.cell(cell.row, cell.column).merge(table.cell(*cell.last()))
        place.text = cell.lines[0]
        for text in cell.lines[1:]:
            place.add_paragraph(text)
        if cell.inner:
            for row, words in zip(place.add_table(2, 2).rows, cell.inner, strict=True):
                row.cells[0].text, row.cells[1].text = words
    for row in table.rows[: grid.header_rows]:
        row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    return saved(document)


def as_slide(grid, _):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    table = shapes.add_table(grid.height, grid.width, 0, 0, 9000, 9000).table
    for cell in grid.cells:
        table.cell(cell.row, cell.column).merge(table.cell(*cell.last()))
        table.cell(cell.row, cell.column).text = "\n".join(cell.words())
    return saved(deck)


def as_sheet(grid, _):
    """Under a row that names the columns, since empty ones are left out."""
    book = openpyxl.Workbook()
    book.active.append([f"c{column}" for column in range(grid.width)])
    for cell in grid.cells:
        (top, left), (bottom, right) = (cell.row, cell.column), cell.last()
        book.active.cell(top + 2, left + 1, " |\n".join(cell.words()))
        book.active.merge_cells(None, top + 2, left + 1, bottom + 2, right + 1)
    return saved(book)


def table_of(*rows):
    header, *body = rows
    return "\n".join([header, "|" + " --- |" * (header.count("|") - 1), *body])


WRITERS = {"html": as_html, "docx": as_word, "pptx": as_slide, "xlsx": as_sheet}
PAGES = {
    "row headers": (
        "<thead><th>Plan<th>Price<tbody><tr><th scope=row>Harbour<td>9 EUR",
        table_of("| Plan | Price |", "| Harbour | 9 EUR |"),
    ),
    "only row headers": (
        "<tr><th>Founded<td>1987<tr><th>Staff<td>240",
        table_of("| | |", "| Founded | 1987 |", "| Staff | 240 |"),
    ),
    "header rows": (
        "<caption>Sales</caption><tr><th rowspan=2>Port<th colspan=2>2025<th>2026"
        "<tr><th>H1<th>H2<th>H1<tr><td>Oslo<td>1<td>2<td>3",
        "Sales\n\n" + table_of("| Port | 2025 / H1 | … / H2 | 2026 / H1 |", "| Oslo | 1 | 2 | 3 |"),
    ),
    "a section": (
        "<tr><td><th>Fee<tr><th colspan=100>North<tr><td>Oslo<td>1",
        table_of("| | Fee |", "| North | |", "| Oslo | 1 |"),
    ),
    "spans end with their group": (
        "<thead><th rowspan=9>A<th>B<tbody><td rowspan=0>1<td>2<tr><td>3<tr><td>4<tfoot><td>5",
        table_of("| A | B |", "| 1 | 2 |", "| | 3 |", "| | 4 |", "| 5 | |"),
    ),
    "icons": (
        "<tr><th>A<th>B<th>C<th>D<tr><td><input type=checkbox checked><td><input type=checkbox>"
        "<td><svg><title>Yes</title></svg><td><i class=cross aria-label=No></i>",
        table_of("| A | B | C | D |", "| [x] | | Yes | No |"),
    ),
    "ragged": ("<tr><td>A<tr><td>a_1<td>b|c", table_of("| A | |", "| a_1 | b\\|c |")),
    "nested": (
        "<tr><th>Plan<th>Fees<tr><td>Sea<td><table><tr><th>Size<th>Fee<tr><td>S<td>9</table>",
        table_of("| Plan | Fees |", "| Sea | [Size ¦ Fee] [S ¦ 9] |"),
    ),
    "struck": (
        "<tr><th>A<th>B<tr style='text-decoration:line-through'><td>1<td>2",
        table_of("| A | B |", "| ~~1~~ | ~~2~~ |"),
    ),
    "headings of rows": (
        "<tr><th>Year<th>Fee<tr><th rowspan=2>2025<tr><td>1",
        table_of("| Year | Fee |", "| 2025 | |", "| | 1 |"),
    ),
    "a section in a cell": (
        "<tr><td><h2>Sea</h2>plan<td>Lake<tr><td>9<td>5",
        table_of("| ## Sea plan | Lake |", "| 9 | 5 |"),
    ),
    "layout": ("<tr><td>Menu<td><h1>Rules</h1><p>Be kind.", "Menu\n\n# Rules\n\nBe kind."),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    files = {f"{name}.html": f"<table>{page}</table>".encode() for name, (page, _) in PAGES.items()}
    for seed in range(TABLES):
        files |= {f"{seed}.{end}": write(random_grid(seed), seed) for end, write in WRITERS.items()}
    return load_files(tmp_path_factory.mktemp("tables"), files)


@pytest.mark.parametrize("extension", WRITERS)
def test_each_cell_of_a_random_table_is_there_once_in_its_column(loaded, extension):
    for seed in range(TABLES):
        grid, text = random_grid(seed), loaded.row(f"{seed}.{extension}")["text"]
        rows = [re.split(r"(?<!\\)\|", it)[1:-1] for it in text.split("\n") if it.startswith("|")]
        found = [
            (word, column, number)
            for number, row in enumerate(rows)
            for column, cell in enumerate(row)
            for word in WORD.findall(cell)
        ]
        expected = [(word, cell.column) for cell in grid.cells for word in cell.words()]
        assert sorted(place[:2] for place in found) == sorted(expected), (seed, text)
        assert len(WORD.findall(text)) == len(expected), (seed, text)
        assert len({len(row) for row in rows}) <= 1, (seed, text)

        lines = {word: number for word, _, number in found}
        moves = sorted({(cell.row, lines[word]) for cell in grid.cells for word in cell.words()})
        assert len(dict(moves)) == len(moves), f"a row is torn apart: {seed}"
        assert [line for _, line in moves] == sorted(line for _, line in moves), (seed, text)
        if extension == "docx" and grid.header_rows:
            assert all((row < grid.header_rows) == (line == 0) for row, line in moves), (seed, text)


@pytest.mark.parametrize("name", PAGES)
def test_a_table_keeps_its_shape(loaded, name):
    assert loaded.row(f"{name}.html")["text"] == PAGES[name][1]
