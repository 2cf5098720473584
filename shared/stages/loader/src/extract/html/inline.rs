//! How the elements within a line are written.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::{Element, HtmlToMarkdownBuilder};

use super::markup::STRUCK_MARK;
use super::style_sheet::strikes_out;
use crate::extract::{markdown, on_one_line};

const STRUCK: [&str; 3] = ["del", "s", "strike"];
/// Those on which a `style` that strikes text out is looked for, besides rows and cells.
const STYLED: [&str; 12] =
    ["span", "font", "small", "a", "b", "strong", "i", "em", "p", "div", "li", "label"];
/// All that a heading's link to itself shows.
const PERMALINKS: [&str; 6] = ["¶", "#", "\\#", "§", "🔗", "\u{200B}"];

type Written = Option<HandlerResult>;

pub(super) fn add_handlers(builder: HtmlToMarkdownBuilder) -> HtmlToMarkdownBuilder {
    builder
        .add_handler(vec!["a"], link)
        .add_handler(vec!["img"], picture)
        .add_handler(vec!["input"], field)
        .add_handler(vec!["sup"], raised)
        .add_handler(vec!["sub"], lowered)
        .add_handler(vec!["rt"], reading)
        .add_handler(vec!["mfrac", "msup", "msub", "msubsup", "msqrt"], formula)
        .add_handler(vec!["pre"], preformatted)
        .add_handler([&STRUCK[..], &STYLED].concat(), struck_or_not)
}

pub(super) fn is_struck(node: &Node<'_>) -> bool {
    node.tag_name().is_some_and(|tag| STRUCK.contains(&tag))
        || node.attr("style").is_some_and(|style| strikes_out(&style))
        || node.attr(STRUCK_MARK).is_some()
}

fn content(handlers: &dyn Handlers, element: &Element) -> String {
    handlers.walk_children_content(element.node, element.context)
}

/// Addresses say nothing to a search.
fn link(handlers: &dyn Handlers, link: &Element) -> Written {
    let is_in_a_row = link.node.next_sibling().is_some_and(|next| next.tag_name() == Some("a"));
    let text = content(handlers, link);
    let is_within_page = link.node.attr("href").is_some_and(|address| address.starts_with('#'));
    if is_within_page && PERMALINKS.contains(&text.trim()) {
        return None;
    }
    Some((text + if is_in_a_row { " " } else { "" }).into())
}

/// Its address may be the whole picture.
fn picture(_: &dyn Handlers, image: &Element) -> Written {
    Some(apart(image.node, on_one_line(&image.node.attr("alt")?)?, char::is_alphanumeric))
}

fn field(_: &dyn Handlers, input: &Element) -> Written {
    let kind = input.node.attr("type").map(|kind| kind.to_lowercase()).unwrap_or_default();
    let shows_value = !["hidden", "password", "checkbox", "radio"].contains(&kind.as_str());
    let value = input.node.attr("value").filter(|_| shows_value)?;
    Some(apart(input.node, on_one_line(&value)?, char::is_alphanumeric))
}

/// Or 2 to the 7th would read as 27.
fn raised(handlers: &dyn Handlers, sup: &Element) -> Written {
    Some(format!("^{}", content(handlers, sup)).into())
}

/// 101 in base 2 is not 1012, but H2O is searched for as that.
fn lowered(handlers: &dyn Handlers, sub: &Element) -> Written {
    let before = sub.node.prev_sibling();
    let is_after_digit =
        before.is_some_and(|it| it.text().is_some_and(|it| it.ends_with(char::is_numeric)));
    Some(format!("{}{}", if is_after_digit { "\\_" } else { "" }, content(handlers, sub)).into())
}

fn reading(handlers: &dyn Handlers, ruby_text: &Element) -> Written {
    Some(format!("({})", content(handlers, ruby_text)).into())
}

/// Or a half would read as 12.
fn formula(handlers: &dyn Handlers, formula: &Element) -> Written {
    let part = |node: Node<'_>| {
        let text = handlers.handle(&node, formula.context)?.content;
        on_one_line(&text).map(|text| match text.chars().all(char::is_alphanumeric) {
            true => text,
            false => format!("({text})"),
        })
    };
    let children = std::iter::successors(formula.node.first_child(), Node::next_sibling);
    let parts: Vec<String> = children.filter_map(part).collect();
    let text = match (formula.tag, &parts[..]) {
        ("mfrac", [above, below]) => format!("{above}/{below}"),
        ("msup", [base, power]) => format!("{base}^{power}"),
        ("msub", [base, index]) => format!("{base}\\_{index}"),
        ("msubsup", [base, index, power]) => format!("{base}\\_{index}^{power}"),
        ("msqrt", _) => format!("√({})", parts.concat()),
        _ => parts.join(" "),
    };
    Some(format!(" {text} ").into())
}

/// The converter fences only what is also `<code>`. Elsewhere a comment would pass for a heading.
fn preformatted(handlers: &dyn Handlers, pre: &Element) -> Written {
    let written = handlers.fallback(pre)?;
    let lines = || written.content.lines().map(str::trim_start);
    if lines().any(markdown::is_heading) && !lines().any(|line| line.starts_with("```")) {
        return Some(format!("\n\n```\n{}\n```\n\n", written.content.trim_matches('\n')).into());
    }
    Some(written)
}

fn struck_or_not(handlers: &dyn Handlers, element: &Element) -> Written {
    let written = handlers.fallback(element)?;
    if !is_struck(element.node) {
        return Some(written);
    }
    let text = markdown::struck(&written.content);
    Some(if text.contains('\n') {
        text.into()
    } else {
        apart(element.node, text, char::is_numeric)
    })
}

/// With a space towards an element, or towards text that would `run_into` it.
fn apart(node: &Node<'_>, text: String, runs_into: fn(char) -> bool) -> HandlerResult {
    let space = |neighbour: Option<Node<'_>>, touches: &dyn Fn(&str) -> bool| {
        let is_close = neighbour
            .is_some_and(|it| it.tag_name().is_some() || it.text().is_some_and(|it| touches(&it)));
        if is_close { " " } else { "" }
    };
    let before =
        node.prev_sibling().filter(|it| !matches!(it.tag_name(), Some("br" | "p" | "div")));
    let before = space(before, &|text| text.ends_with(runs_into));
    let after = space(node.next_sibling(), &|text| text.starts_with(runs_into));
    format!("{before}{text}{after}").into()
}
