//! A presentation: each slide is a page under its title, with its speaker notes and comments.

use tidemark_records::Cause;

use super::drawing::{self, placeholder};
use super::package::{Package, Part, expect};
use super::prose::Prose;
use super::xml::Element;
use crate::extract::{Extracted, markdown, on_one_line};

pub(crate) fn extract(bytes: &[u8]) -> Result<Extracted, Cause> {
    let package = Package::open(bytes)?;
    let main = Part::main(&package)?;
    let presentation = main.xml()?;
    expect(&presentation, "presentation")?;
    let (mut pages, mut first_title) = (Vec::new(), None);
    for (number, slide) in (1..).zip(presentation.at("sldIdLst").iter().flat_map(|it| &it.children))
    {
        let part = main.by_id(slide.relationship())?;
        let mut slide = part.xml()?;
        let title = take_title(&mut slide);
        let heading = title.clone().unwrap_or_else(|| format!("Slide {number}"));
        let mut prose = Prose::default();
        prose.add(&markdown::heading(1, &heading));
        slide.at("cSld").map_or(Ok(()), |shapes| drawing::read(shapes, &part, &mut prose))?;
        add_remarks(&part, &mut prose)?;
        pages.push(prose.text);
        first_title = first_title.or(title);
    }
    let title = main.stated_title().or(first_title);
    Ok(Extracted { title, text: markdown::pages(pages), ..Extracted::default() })
}

/// Takes it out of the slide, where it may lie behind other shapes.
fn take_title(parent: &mut Element) -> Option<String> {
    let is_title = |shape: &Element| matches!(placeholder(shape), Some("title" | "ctrTitle"));
    match parent.children.iter().position(is_title) {
        Some(index) => on_one_line(&drawing::text(&parent.children.remove(index))),
        None => parent.children.iter_mut().find_map(take_title),
    }
}

fn add_remarks(slide: &Part<'_>, prose: &mut Prose) -> Result<(), Cause> {
    let mut add = |kind: &str, text: String| {
        if !text.is_empty() {
            prose.add(&format!("{kind}: {text}"));
        }
    };
    let notes = slide.related_xml("notesSlide")?;
    let is_note = |shape: &&Element| matches!(placeholder(shape), None | Some("body"));
    add(
        "Notes",
        markdown::paragraphs(notes.all("sp").into_iter().filter(is_note).map(drawing::text)),
    );
    for comments in slide.related("comments")? {
        for comment in comments.xml()?.all("cm") {
            let in_old_form = comment.at("text").map(|text| markdown::plain(&text.text));
            add("Comment", in_old_form.unwrap_or_else(|| drawing::text(comment)));
        }
    }
    Ok(())
}
