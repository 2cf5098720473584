//! Rewrites the tags by which an HTML parser would lose text, or run words together.
//!
//! XHTML is found under any name and is seldom well formed, so it is not given to an XML parser.

use quick_xml::escape::partial_escape;

use super::style_sheet::StruckClasses;

/// The attribute that an element gets if a style sheet strikes it out.
pub(super) const STRUCK_MARK: &str = "data-tidemark-struck";
const VOID: [&str; 14] = [
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source",
    "track", "wbr",
];
/// What they hold is not markup.
const RAW: [&str; 2] = ["script", "style"];
/// A browser draws each in a box of its own. The converter joins equal neighbours before a handler
/// sees them.
const BOXES: [&str; 8] = ["button", "label", "select", "output", "meter", "progress", "text", "mn"];
/// A style sheet makes boxes of these.
const CELL_ROLES: [&str; 4] = ["cell", "gridcell", "columnheader", "rowheader"];
const XHTML: &str = "http://www.w3.org/1999/xhtml";

pub(super) fn mend(page: &str) -> String {
    let prefix = xhtml_prefix(page);
    let (mut mended, mut rest) = (String::with_capacity(page.len()), page);
    let mut struck = StruckClasses::default();
    while let Some(start) = rest.find('<') {
        mended += &rest[..start];
        rest = &rest[start..];
        if let Some(inside) = rest.strip_prefix("<![CDATA[") {
            let (text, after) = inside.split_once("]]>").unwrap_or((inside, ""));
            mended += &partial_escape(text);
            rest = after;
        } else if let Some(tag) = Tag::at(rest, prefix) {
            tag.write(&mut mended, tag.attribute("class=").is_some_and(|it| struck.has_any(it)));
            let (raw, after) = tag.after.split_at(tag.raw_length(prefix));
            if tag.is(&["style"]) {
                struck.add(raw);
            }
            mended += raw;
            rest = after;
        } else {
            let comment = || rest.find("-->").unwrap_or(rest.len());
            let (copied, after) =
                rest.split_at(if rest.starts_with("<!--") { comment() } else { 1 });
            mended += copied;
            rest = after;
        }
    }
    mended + rest
}

struct Tag<'a> {
    is_end: bool,
    name: &'a str,
    /// Up to and with the `>`.
    attributes: &'a str,
    after: &'a str,
}

impl<'a> Tag<'a> {
    fn at(text: &'a str, prefix: Option<&str>) -> Option<Self> {
        let is_end = text.starts_with("</");
        let text = &text[1 + usize::from(is_end)..];
        let text = prefix.and_then(|it| text.strip_prefix(it)?.strip_prefix(':')).unwrap_or(text);
        if !text.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return None;
        }
        let ends_name = |c: char| c.is_ascii_whitespace() || c == '/' || c == '>';
        let (name, rest) = text.split_at(text.find(ends_name).unwrap_or(text.len()));
        let (attributes, after) = rest.split_at(tag_length(rest));
        Some(Self { is_end, name, attributes, after })
    }

    fn is(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }

    /// `name` ends in its `=`.
    fn attribute(&self, name: &str) -> Option<&'a str> {
        let begins_there =
            |(at, _): &(usize, _)| self.attributes[..*at].ends_with(char::is_whitespace);
        let (at, _) = self.attributes.match_indices(name).find(begins_there)?;
        let value = &self.attributes[at + name.len()..];
        match value.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(['"', '\'']).next(),
            None => value.split(|next: char| next.is_whitespace() || next == '>').next(),
        }
    }

    /// In `<a href=docs/>` the slash is the address's.
    fn closes_itself(&self) -> bool {
        let before = self.attributes.strip_suffix("/>");
        !self.is_end
            && before.is_some_and(|it| it.is_empty() || it.ends_with(['"', '\'', ' ', '\n', '\t']))
    }

    fn write(&self, page: &mut String, is_struck: bool) {
        let is_cell = self.attribute("role=").is_some_and(|role| CELL_ROLES.contains(&role));
        let space = if is_cell || self.is(&BOXES) { " " } else { "" };
        page.extend([space, if self.is_end { "</" } else { "<" }, self.name]);
        if is_struck {
            page.extend([" ", STRUCK_MARK]);
        }
        match self.attributes.strip_suffix("/>") {
            Some(attributes) if self.closes_itself() && !self.is(&VOID) => {
                page.extend([attributes, "></", self.name, ">"]);
            }
            _ => *page += self.attributes,
        }
    }

    fn raw_length(&self, prefix: Option<&str>) -> usize {
        if self.is_end || self.closes_itself() || !self.is(&RAW) {
            return 0;
        }
        let name = prefix.map_or(self.name.to_owned(), |prefix| format!("{prefix}:{}", self.name));
        let is_end = |at: &usize| {
            let begins = |name: &str| {
                self.after
                    .get(at + 2..at + 2 + name.len())
                    .is_some_and(|it| it.eq_ignore_ascii_case(name))
            };
            begins(self.name) || begins(&name)
        };
        self.after.match_indices("</").map(|(at, _)| at).find(is_end).unwrap_or(self.after.len())
    }
}

/// A `>` within a quoted value does not end the tag.
fn tag_length(attributes: &str) -> usize {
    let (mut quote, mut previous) = (None, b' ');
    for (at, byte) in attributes.bytes().enumerate() {
        match (quote, byte) {
            (None, b'>') => return at + 1,
            (None, b'"' | b'\'') if previous == b'=' => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            previous = byte;
        }
    }
    attributes.len()
}

/// The `h` of `xmlns:h="http://www.w3.org/1999/xhtml"`.
fn xhtml_prefix(page: &str) -> Option<&str> {
    let before = page[..page.find(XHTML)?].strip_suffix(['"', '\''])?.strip_suffix('=')?;
    before.rsplit(char::is_whitespace).next()?.strip_prefix("xmlns:")
}
