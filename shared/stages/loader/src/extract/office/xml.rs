//! A part's XML as a tree of bounded size. Names are without their prefix, so the strict and the
//! transitional forms of the standard read alike.

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use tidemark_records::Cause;

/// The readers recurse, and a stack overflow cannot be caught.
const MAX_DEPTH: usize = 256;
/// Elements and attributes in memory at once.
const MAX_NODES: usize = 4_000_000;

#[derive(Default)]
pub(super) struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub children: Vec<Element>,
    pub text: String,
}

impl Element {
    pub(super) fn attribute(&self, name: &str) -> Option<&str> {
        let is_named = |key: &str| key.rsplit(':').next() == Some(name);
        self.attributes.iter().find(|(key, _)| is_named(key)).map(|(_, value)| value.as_str())
    }

    /// Its `r:id`, which may stand beside an `id`.
    pub(super) fn relationship(&self) -> Option<&str> {
        let found = self.attributes.iter().find(|(key, _)| key.ends_with(":id"));
        found.map(|(_, value)| value.as_str())
    }

    pub(super) fn number(&self, attribute: &str) -> Option<usize> {
        self.attribute(attribute)?.trim().parse().ok()
    }

    pub(super) fn flag(&self, attribute: &str) -> Option<bool> {
        self.attribute(attribute).map(|value| !matches!(value, "0" | "false" | "off"))
    }

    /// The first element down a path such as `pPr/numPr`.
    pub(super) fn at(&self, path: &str) -> Option<&Element> {
        path.split('/')
            .try_fold(self, |parent, name| parent.children.iter().find(|it| it.name == name))
    }

    pub(super) fn value_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.attribute("val")
    }

    pub(super) fn number_at(&self, path: &str) -> Option<usize> {
        self.at(path)?.number("val")
    }

    /// A switch that is there is on, unless it says otherwise.
    pub(super) fn switch_at(&self, path: &str) -> Option<bool> {
        Some(self.at(path)?.flag("val").unwrap_or(true))
    }

    /// Those of this name at any depth, but not within one another.
    pub(super) fn all(&self, name: &str) -> Vec<&Element> {
        let (mut found, mut pending) = (Vec::new(), Vec::from_iter(self.children.iter().rev()));
        while let Some(element) = pending.pop() {
            match element.name == name {
                true => found.push(element),
                false => pending.extend(element.children.iter().rev()),
            }
        }
        found
    }
}

/// The children of an element called `streamed` go to `visit` one by one, and are not kept.
pub(super) fn parse(
    xml: &str,
    streamed: &str,
    visit: &mut dyn FnMut(Element) -> Result<(), Cause>,
) -> Result<Element, Cause> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    // Each with the count of nodes before it.
    let mut open: Vec<(Element, usize)> = Vec::new();
    let mut nodes = 0;
    loop {
        match (reader.read_event().map_err(|_| damaged())?, open.last_mut()) {
            (Event::Start(tag), _) => {
                let element = element(&tag)?;
                let count = 1 + element.attributes.len();
                open.push((element, nodes));
                nodes += count;
                check_limits(open.len(), nodes)?;
            }
            (Event::End(_), _) => {
                let (mut element, nodes_before) = open.pop().ok_or_else(damaged)?;
                choose_alternative(&mut element);
                element.children.shrink_to_fit();
                match open.last_mut() {
                    Some((parent, _)) if parent.name == streamed => {
                        nodes = nodes_before;
                        visit(element)?;
                    }
                    Some((parent, _)) => parent.children.push(element),
                    None => return Ok(element),
                }
            }
            (Event::Text(text), Some((element, _))) => element.text += &text.xml10_content(),
            (Event::CData(text), Some((element, _))) => element.text += &text.xml10_content(),
            (Event::GeneralRef(name), Some((element, _))) => match name.resolve_char_ref() {
                Ok(Some(character)) => element.text.push(character),
                _ => element.text += resolve_xml_entity(&name).ok_or_else(damaged)?,
            },
            (Event::Eof, _) => return Err(damaged()),
            _ => {}
        }
    }
}

fn element(tag: &BytesStart<'_>) -> Result<Element, Cause> {
    let mut attributes = Vec::new();
    for attribute in tag.attributes().with_checks(false).take(MAX_NODES) {
        let attribute = attribute.map_err(|_| damaged())?;
        let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|_| damaged())?;
        if attribute.key.as_namespace_binding().is_none() {
            attributes.push((attribute.key.into_inner().to_owned(), value.into_owned()));
        }
    }
    Ok(Element { name: tag.local_name().into_inner().to_owned(), attributes, ..Element::default() })
}

/// A text box, for one, is stored twice: once more for older programs.
fn choose_alternative(element: &mut Element) {
    if element.name == "AlternateContent" && !element.children.is_empty() {
        let with_text = element.children.iter().position(|it| !it.all("t").is_empty());
        element.children = vec![element.children.swap_remove(with_text.unwrap_or(0))];
    }
}

fn check_limits(depth: usize, nodes: usize) -> Result<(), Cause> {
    if depth > MAX_DEPTH {
        Err(Cause::new(format!("the file's XML nests more than {MAX_DEPTH} elements deep")))
    } else if nodes > MAX_NODES {
        Err(Cause::new(format!(
            "a table or slide has more than {} million XML elements and attributes; split it",
            MAX_NODES / 1_000_000
        )))
    } else {
        Ok(())
    }
}

pub(super) fn damaged() -> Cause {
    Cause::new("the Office file is damaged: a part of it cannot be read")
}
