//! Decodes a page as it declares, or else as a browser would.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use htmd::node::{Node, Tree};
use quick_xml::Reader;
use quick_xml::events::Event;
use tidemark_records::Cause;

const DECLARATION_WITHIN_BYTES: usize = 4096;

pub(super) fn decode(
    bytes: &[u8],
    parse: impl Fn(&str) -> Result<Tree, Cause>,
) -> Result<String, Cause> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_WITHIN_BYTES)]);
    let tree = parse(&start)?;
    let meta = tree.root().find(|node| in_meta(node).is_some()).and_then(|node| in_meta(&node));
    // Where the two disagree, the one that says UTF-8 is a template's, unless the bytes bear it out.
    let encoding = match (in_xml_declaration(&start), meta) {
        (Some(xml), Some(meta)) if xml == UTF_8 || meta == UTF_8 => match str::from_utf8(bytes) {
            Ok(_) => UTF_8,
            Err(_) if xml == UTF_8 => meta,
            Err(_) => xml,
        },
        (xml, meta) => xml.or(meta).unwrap_or_else(|| undeclared(bytes)),
    };
    crate::extract::decode(bytes, encoding)
}

fn in_xml_declaration(start: &str) -> Option<&'static Encoding> {
    match Reader::from_str(start.trim_start()).read_event().ok()? {
        Event::Decl(declaration) => named(&declaration.encoding()?.ok()?),
        _ => None,
    }
}

fn in_meta(node: &Node<'_>) -> Option<&'static Encoding> {
    node.tag_name().filter(|tag| *tag == "meta")?;
    if let Some(label) = node.attr("charset") {
        return named(&label);
    }
    let content = node.attr("content")?.to_lowercase();
    let label = content.split_once("charset")?.1.trim_start().strip_prefix('=')?;
    named(label.split([' ', '"', '\'', ';']).find(|part| !part.is_empty())?)
}

/// What could be read as ASCII is not UTF-16, whatever it says.
fn named(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

fn undeclared(bytes: &[u8]) -> &'static Encoding {
    // The detector would say the same of UTF-8, but slowly.
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow)
}
