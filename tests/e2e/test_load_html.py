"""HTML and XHTML pages lose no text, and run no words together."""

import pytest

from loaded_files import load_files

XHTML = '<?xml version="1.0"?>\n<html xmlns="http://www.w3.org/1999/xhtml">'
GERMAN = "Grüße vom Hafen, für 5 €."
JAPANESE = "パスワードを再設定するには、設定の画面を開いてください。"
RUSSIAN = "Правила стоянки в порту и возврат денег."
PAGES = {
    "edit.html": ("<p>Fee: <del>40</del><ins>25</ins> EUR", "Fee: ~~40~~ 25 EUR"),
    "edit-first.html": ("<p><ins>25</ins><del>40</del>, <s>6</s>7", "25 ~~40~~, ~~6~~ 7"),
    "styled.html": ('<span style="text-decoration: Line-Through">40</span>25', "~~40~~ 25"),
    "class.html": (
        "<style>/* sale */ .c3, span.old{text-decoration:line-through} .a .new{color:red}"
        ".new:hover, .done .new{text-decoration:line-through}</style>"
        "<span class='fee old'>40</span><span class=new>25</span> or <span class=c3>6</span>",
        "~~40~~ 25 or ~~6~~",
    ),
    "roles.html": ('<span role="cell">10</span><span role="cell">20</span>', "10 20"),
    "permalink.html": (
        '<h1>Fees<a href="#fees">¶</a></h1><h2><a href="#tax">#</a>Tax</h2><a href="#tax">§ 5</a>',
        "# Fees\n\n## Tax\n\n§ 5",
    ),
    "comment.html": ("<pre><span># first</span>\nmake a_b</pre>", "```\n# first\nmake a_b\n```"),
    "half.html": ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "1/2"),
    "power.html": ("<math><msup><mn>10</mn><mrow><mo>-</mo><mi>n</mi></mrow></msup>", "10^(-n)"),
    "twice.html": ("<del>a <strike>b</strike></del>", "~~a b~~"),
    "blocks.html": (
        "<del><h2>Old</h2><ul><li>a<li>b</ul></del><p>New",
        "## ~~Old~~\n\n* ~~a~~\n* ~~b~~\n\nNew",
    ),
    "buttons.html": ("<button>Book</button><button>Cancel</button>", "Book Cancel"),
    "labels.html": ("<label>Yes</label><label>No</label><input value=Send>", "Yes No Send"),
    "links.html": ("<a href=a>Terms</a><a href=b>Privacy</a>", "Terms Privacy"),
    "pictures.html": ("<img alt=Map><img alt=Key>", "Map Key"),
    "drawing.html": ("<svg><text x=1>Sales</text><text x=2>Costs</text></svg>", "Sales Costs"),
    "lowered.html": ("H<sub>2</sub>O and 101<sub>2</sub>", "H2O and 101_2"),
    "ruby.html": ("<ruby>港<rp>(</rp><rt>みなと</rt><rp>)</rp></ruby>", "港(みなと)"),
    "soft.html": ("Kündigungs&shy;frist", "Kündigungsfrist"),
    "cdata.xhtml": (XHTML + "<p><![CDATA[a < b && <c>]]>.</p></html>", "a < b && <c>."),
    "empty-bold.xhtml": (XHTML + '<p><b/>a<br/>b</p><i id="x"/><p>c</p></html>', "a\nb\n\nc"),
    "prefixed.xhtml": (
        '<h:html xmlns:h="http://www.w3.org/1999/xhtml"><h:script>x()</h:script><h:h1>A</h:h1>',
        "# A",
    ),
    "in-script.html": ("<script>write('<script/>hidden')</script><!-- <a x=' -->Shown", "Shown"),
    "slash.html": ("<b class=a/>bold</b>", "**bold**"),
    "deep-struck.html": ("<s>" * 500 + "a", "~~a~~"),
} | {
    f"{tag}.{extension}": (f'{XHTML}<p>One</p><{tag} id="a>b" /><p>Two</p></html>', "One\n\nTwo")
    for tag in ("script", "style", "title", "iframe", "textarea", "noscript", "template", "nav")
    for extension in ("xhtml", "html")
}
ENCODED = {
    "declared.xhtml": ('<?xml version="1.0" encoding="ISO-8859-15"?>', GERMAN, "iso8859-15"),
    "quoted.xhtml": ("<?xml version='1.0' encoding='koi8-r' ?>", RUSSIAN, "koi8-r"),
    "disagree.html": (XHTML.replace("?>", ' encoding="UTF-8"?><meta charset=gbk>'), "港口", "gbk"),
    "content.html": ("<meta content=\"text/html; charset='iso-8859-15';\">", GERMAN, "iso8859-15"),
    "wide.xhtml": ('<?xml version="1.0" encoding="UTF-16"?>', GERMAN, "utf-16"),
    "western.html": ("", "The café opens at nine \u2013 daily.", "cp1252"),
    "japanese.html": ("", JAPANESE, "shift_jis"),
    "russian.html": ("", RUSSIAN, "cp1251"),
    "unicode.html": ("", GERMAN, "utf-8"),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    files = {name: page.encode() for name, (page, _) in PAGES.items()}
    files |= {name: f"{top}<p>{text}".encode(code) for name, (top, text, code) in ENCODED.items()}
    return load_files(tmp_path_factory.mktemp("html"), files)


@pytest.mark.parametrize("name", PAGES)
def test_a_page_gives_the_text_that_it_shows(loaded, name):
    assert loaded.row(name)["text"] == PAGES[name][1]


@pytest.mark.parametrize("name", ENCODED)
def test_a_page_is_decoded_as_it_declares_or_as_a_browser_would(loaded, name):
    assert loaded.row(name)["text"] == ENCODED[name][1]
