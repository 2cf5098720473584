//! The archive, its parts, and the relationships by which one part names another.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{Cursor, Read};

use encoding_rs::UTF_8;
use percent_encoding::percent_decode_str;
use tidemark_records::Cause;
use zip::ZipArchive;

use super::xml::{self, Element, damaged};
use crate::extract::on_one_line;
use crate::extract::table::Places;

/// A part counts each time that it is read. Pictures are not read.
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
const LEAST_BYTES_OF_A_PART: u64 = 1024;
/// The container of Office's old formats, which also wraps a file that has a password.
const COMPOUND_FILE: &[u8] = b"\xD0\xCF\x11\xE0";
/// What programs put where the author gave no title.
const NOT_TITLES: [&str; 4] = ["powerpoint presentation", "word document", "untitled", "slide 1"];

pub(super) struct Package<'a> {
    archive: RefCell<ZipArchive<Cursor<&'a [u8]>>>,
    /// By name in lower case, since case means nothing in a part's name.
    indexes: HashMap<String, usize>,
    unpacked_bytes: Cell<u64>,
    pub places: Places,
}

pub(super) struct Part<'a> {
    pub package: &'a Package<'a>,
    name: String,
    /// Each one's kind and target, in the file's order.
    relationships: Vec<(String, String)>,
    targets_by_id: HashMap<String, String>,
}

impl<'a> Package<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, Cause> {
        if bytes.starts_with(COMPOUND_FILE) {
            return Err(Cause::new(
                "the Office file is encrypted or has the old format; save it anew without a password",
            ));
        }
        let archive = ZipArchive::new(Cursor::new(bytes)).map_err(|_| match bytes {
            [b'P', b'K', ..] => damaged(),
            _ => Cause::new("the file is named as an Office file, but is not one"),
        })?;
        let named = |index| Some((normalized(archive.name_for_index(index)?), index));
        Ok(Self {
            indexes: (0..archive.len()).filter_map(named).collect(),
            archive: RefCell::new(archive),
            unpacked_bytes: Cell::new(0),
            places: Places::default(),
        })
    }

    fn text(&self, name: &str) -> Result<String, Cause> {
        let mut archive = self.archive.borrow_mut();
        let index = *self.indexes.get(name).ok_or_else(damaged)?;
        let file = archive.by_index(index).map_err(|_| damaged())?;
        let size = file.size();
        let unpacked = self.unpacked_bytes.get().saturating_add(size.max(LEAST_BYTES_OF_A_PART));
        if unpacked > MAX_UNPACKED_BYTES {
            let limit = MAX_UNPACKED_BYTES >> 20;
            return Err(Cause::new(format!("the file unpacks to more than {limit} MiB of XML")));
        }
        self.unpacked_bytes.set(unpacked);
        let mut bytes = Vec::new();
        // One byte more shows a size that is wrong, and has the checksum compared.
        file.take(size + 1).read_to_end(&mut bytes).map_err(|_| damaged())?;
        match UTF_8.decode(&bytes) {
            (text, _, false) if bytes.len() as u64 == size => Ok(text.into_owned()),
            _ => Err(damaged()),
        }
    }

    fn xml(&self, name: &str) -> Result<Element, Cause> {
        xml::parse(&self.text(name)?, "", &mut |_| Ok(()))
    }
}

impl<'a> Part<'a> {
    /// The document, presentation or workbook.
    pub(super) fn main(package: &'a Package<'a>) -> Result<Self, Cause> {
        Self::named(package, "")?.related("officeDocument")?.pop().ok_or_else(damaged)
    }

    fn named(package: &'a Package<'a>, name: &str) -> Result<Self, Cause> {
        let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
        let list = normalized(&format!("{folder}/_rels/{file}.rels"));
        let list = package.indexes.contains_key(&list).then(|| package.xml(&list)).transpose()?;
        let (mut relationships, mut targets_by_id) = (Vec::new(), HashMap::new());
        for link in list.iter().flat_map(|list| &list.children) {
            let [id, kind, target] =
                ["Id", "Type", "Target"].map(|it| link.attribute(it).unwrap_or(""));
            let folder = if target.starts_with('/') { "" } else { folder };
            let target = normalized(&format!("{folder}/{target}"));
            if link.attribute("TargetMode") != Some("External") {
                targets_by_id.insert(id.to_owned(), target.clone());
                relationships.push((kind.rsplit('/').next().unwrap_or(kind).to_owned(), target));
            }
        }
        Ok(Self { package, name: name.to_owned(), relationships, targets_by_id })
    }

    /// The parts of a kind, such as `styles`, that this one names.
    pub(super) fn related(&self, kind: &str) -> Result<Vec<Self>, Cause> {
        let targets = self.relationships.iter().filter(|(its_kind, _)| its_kind == kind);
        targets.map(|(_, target)| Self::named(self.package, target)).collect()
    }

    /// An empty element if there is no such part.
    pub(super) fn related_xml(&self, kind: &str) -> Result<Element, Cause> {
        self.related(kind)?.first().map_or(Ok(Element::default()), Part::xml)
    }

    pub(super) fn by_id(&self, id: Option<&str>) -> Result<Self, Cause> {
        Self::named(self.package, id.and_then(|id| self.targets_by_id.get(id)).ok_or_else(damaged)?)
    }

    pub(super) fn xml(&self) -> Result<Element, Cause> {
        self.package.xml(&self.name)
    }

    /// As `xml::parse`.
    pub(super) fn stream(
        &self,
        parent: &str,
        mut visit: impl FnMut(Element) -> Result<(), Cause>,
    ) -> Result<Element, Cause> {
        xml::parse(&self.package.text(&self.name)?, parent, &mut visit)
    }

    /// The title in the file's properties. A file is read without them too.
    pub(super) fn stated_title(&self) -> Option<String> {
        let properties = Self::named(self.package, "").ok()?.related_xml("core-properties").ok()?;
        on_one_line(&properties.at("title")?.text)
            .filter(|title| !NOT_TITLES.contains(&title.to_lowercase().as_str()))
    }
}

/// Refuses, say, a workbook that is named `.docx`.
pub(super) fn expect(root: &Element, name: &str) -> Result<(), Cause> {
    match root.name == name {
        true => Ok(()),
        false => Err(Cause::new("the file is another kind of Office file than its name says")),
    }
}

fn normalized(name: &str) -> String {
    let name = percent_decode_str(name).decode_utf8_lossy().to_lowercase();
    let mut steps = Vec::new();
    for step in name.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}
