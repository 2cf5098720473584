//! Gathers runs into a paragraph, and paragraphs into a text.

use crate::extract::markdown;

/// The formatting that changes what text means.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Look {
    pub is_struck: bool,
    pub is_raised: bool,
}

/// Editors cut a word into runs anywhere, so those that look alike are joined.
#[derive(Default)]
pub(super) struct Runs(Vec<(Look, String)>);

impl Runs {
    pub(super) fn push(&mut self, look: Look, text: &str) {
        match self.0.last_mut() {
            Some((last_look, last)) if *last_look == look => *last += text,
            _ if text.is_empty() => {}
            _ => self.0.push((look, text.to_owned())),
        }
    }

    pub(super) fn finish(self) -> String {
        let (mut line, mut was_struck) = (String::new(), false);
        for (look, text) in self.0 {
            let touches = line.trim_end_matches('~').ends_with(char::is_numeric)
                && text.starts_with(char::is_numeric);
            if look.is_raised && !text.trim().is_empty() {
                line.push('^');
            } else if touches && look.is_struck != was_struck {
                line.push(' ');
            }
            line += &if look.is_struck { markdown::struck(&text) } else { text };
            was_struck = look.is_struck;
        }
        line.replace('\u{AD}', "").trim().to_owned()
    }
}

#[derive(Default)]
pub(super) struct Prose {
    pub text: String,
    ends_in_item: bool,
}

impl Prose {
    pub(super) fn add(&mut self, block: &str) {
        self.push(block, false);
    }

    /// `level` counts from 0, and `label` is a bullet or a number.
    pub(super) fn add_item(&mut self, level: usize, label: &str, text: &str) {
        if !text.is_empty() {
            self.push(&format!("{}{label} {text}", "  ".repeat(level.min(8))), true);
        }
    }

    fn push(&mut self, block: &str, is_item: bool) {
        if block.trim().is_empty() {
            return;
        } else if !self.text.is_empty() {
            self.text += if is_item && self.ends_in_item { "\n" } else { "\n\n" };
        }
        self.text += block;
        self.ends_in_item = is_item;
    }
}
