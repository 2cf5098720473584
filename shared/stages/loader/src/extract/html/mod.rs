//! `encoding` decodes a page, `markup` mends its tags, and a converter writes it as Markdown, with
//! the handlers of `inline` and `table`.

mod encoding;
mod inline;
mod markup;
mod style_sheet;
mod table;

use std::sync::Arc;

use htmd::element_handler::Handlers;
use htmd::node::{Node, Tree};
use htmd::options::Options;
use htmd::{Element, HtmlToMarkdown};
use tidemark_records::Cause;

use super::table::Places;
use super::{Extracted, markdown, on_one_line};

/// As deep as browsers nest. The converter recurses, and a stack overflow cannot be caught.
const MAX_DEPTH: usize = 512;
const BLOCKS: [&str; 8] = ["div", "section", "article", "blockquote", "ul", "ol", "dl", "table"];
const NOT_CONTENT: [&str; 11] = [
    "head", "title", "script", "style", "noscript", "template", "iframe", "nav", "xml", "metadata",
    "rp",
];

pub(crate) fn extract(bytes: &[u8]) -> Result<Extracted, Cause> {
    let places = Arc::new(Places::default());
    let converter = converter(places.clone());
    let page = encoding::decode(bytes, |start| parse(&converter, start))?;
    let tree = parse(&converter, &page)?;
    let text = converter.convert(&tree).map_err(unreadable)?;
    places.check()?;
    let text = markdown::without_escapes(&text).replace('\u{AD}', "");
    let text = text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let title =
        tree.root().find(is_title).and_then(|title| on_one_line(&title.first_child()?.text()?));
    Ok(Extracted { title: title.or_else(|| markdown::title(&text)), text, ..Extracted::default() })
}

fn converter(places: Arc<Places>) -> HtmlToMarkdown {
    // A handler cannot fail, so `places` is asked again at the end.
    let table = move |handlers: &dyn Handlers, element: &Element| {
        let text = table::write(handlers, element.node, &places).ok()?;
        Some(format!("\n\n{text}\n\n").into())
    };
    let builder = HtmlToMarkdown::builder()
        .options(Options { ul_bullet_spacing: 1, ol_number_spacing: 1, ..Options::default() })
        .skip_tags(NOT_CONTENT.to_vec())
        .add_handler(vec!["table"], table);
    inline::add_handlers(builder).build()
}

fn parse(converter: &HtmlToMarkdown, html: &str) -> Result<Tree, Cause> {
    let too_deep = || Cause::new(format!("the HTML nests more than {MAX_DEPTH} elements deep"));
    let html = &markup::mend(html);
    // Parsing takes time by the square of the depth, so the worst is refused unparsed.
    if open_blocks(html) > 10 * MAX_DEPTH {
        return Err(too_deep());
    }
    let tree = converter.html_to_tree(html).map_err(unreadable)?;
    let mut pending = vec![(tree.root(), 0)];
    while let Some((node, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        pending.extend(node.next_sibling().map(|sibling| (sibling, depth)));
        pending.extend(node.first_child().map(|child| (child, depth + 1)));
    }
    drop(pending);
    Ok(tree)
}

/// The most that are open at once, going by their tags alone.
fn open_blocks(html: &str) -> usize {
    let is_block = |tag: &str| {
        let name = tag.split(|character: char| !character.is_ascii_alphanumeric()).next();
        name.is_some_and(|name| BLOCKS.iter().any(|block| name.eq_ignore_ascii_case(block)))
    };
    let depths = html.split('<').scan(0_usize, |open, tag| {
        *open = match tag.strip_prefix('/') {
            Some(tag) => open.saturating_sub(is_block(tag).into()),
            None => *open + usize::from(is_block(tag)),
        };
        Some(*open)
    });
    depths.max().unwrap_or(0)
}

/// A drawing may have a `<title>` of its own.
fn is_title(node: &Node<'_>) -> bool {
    node.tag_name() == Some("title")
        && node.parent().is_some_and(|parent| matches!(parent.tag_name(), Some("head" | "body")))
}

fn unreadable(error: std::io::Error) -> Cause {
    Cause::new("the HTML cannot be read").with_detail(error)
}
