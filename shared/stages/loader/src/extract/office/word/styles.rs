//! What a paragraph or a run takes from its style, and from those that the style is based on.

use std::collections::HashMap;

use crate::extract::office::prose::Look;
use crate::extract::office::xml::Element;

/// Styles can be based on one another in a circle.
const LONGEST_CHAIN: usize = 16;
const BODY_LEVEL: usize = 9;

pub(super) struct Styles<'a>(HashMap<&'a str, &'a Element>);

impl<'a> Styles<'a> {
    pub(super) fn of(part: &'a Element) -> Self {
        let by_id = |style: &'a Element| Some((style.attribute("styleId")?, style));
        Self(part.children.iter().filter_map(by_id).collect())
    }

    /// The element itself, and then its styles. All hold their properties under the same names.
    fn chain<'b>(&'b self, element: &'b Element) -> impl Iterator<Item = &'b Element> {
        let next = |element: &&'b Element| {
            let id =
                ["pPr/pStyle", "rPr/rStyle", "basedOn"].iter().find_map(|it| element.value_at(it));
            self.0.get(id?).copied()
        };
        std::iter::successors(Some(element), next).take(LONGEST_CHAIN)
    }

    /// Built-in styles have English names in every language of Word.
    fn name(&self, paragraph: &Element) -> Option<String> {
        Some(self.chain(paragraph).nth(1)?.value_at("name")?.to_lowercase())
    }

    pub(super) fn is_title(&self, paragraph: &Element) -> bool {
        self.name(paragraph).is_some_and(|name| name == "title")
    }

    /// From 1.
    pub(super) fn heading_level(&self, paragraph: &Element) -> Option<usize> {
        let level = |it: &Element| match it.number_at("pPr/outlineLvl") {
            Some(level) => Some(level.min(BODY_LEVEL) + 1),
            None => it.value_at("name")?.to_lowercase().strip_prefix("heading ")?.parse().ok(),
        };
        let level = self.chain(paragraph).find_map(level).filter(|level| *level <= BODY_LEVEL);
        level.or(self.is_title(paragraph).then_some(1))
    }

    /// The id of its list, and its level there, from 0.
    pub(super) fn list(&self, paragraph: &Element) -> Option<(usize, usize)> {
        let number = |path| self.chain(paragraph).find_map(|it| it.number_at(path));
        Some((number("pPr/numPr/numId")?, number("pPr/numPr/ilvl").unwrap_or(0)))
    }

    /// "List Bullet 2" is a list of its own, which is only indented further.
    pub(super) fn indent(&self, paragraph: &Element) -> Option<usize> {
        let name = self.name(paragraph)?;
        name.strip_prefix("list ")?.rsplit(' ').next()?.parse::<usize>().ok()?.checked_sub(1)
    }

    /// Of a run, or of the runs in a paragraph. What it leaves open is as in `outer`.
    pub(super) fn look(&self, element: &Element, outer: Look) -> Look {
        let switch = |path| self.chain(element).find_map(|it| it.switch_at(path));
        let position = self.chain(element).find_map(|it| it.value_at("rPr/vertAlign"));
        Look {
            is_struck: switch("rPr/strike").max(switch("rPr/dstrike")).unwrap_or(outer.is_struck),
            is_raised: position.map_or(outer.is_raised, |it| it == "superscript"),
        }
    }
}
