//! Which classes a page's own style sheets strike out, as Google Docs and shops write it.

use std::collections::HashSet;

#[derive(Default)]
pub(super) struct StruckClasses<'a>(HashSet<&'a str>);

impl<'a> StruckClasses<'a> {
    /// A selector with a condition, such as `.done li` or `.old:hover`, is left out.
    pub(super) fn add(&mut self, sheet: &'a str) {
        let rules = sheet.split('}').filter_map(|rule| rule.rsplit_once('{'));
        for (before, _) in rules.filter(|(_, body)| strikes_out(body)) {
            let selectors = before.rsplit([';', '/']).next().unwrap_or_default().split(',');
            let parts = selectors.filter_map(|selector| selector.trim().split_once('.'));
            let plain = parts.filter(|(tag, class)| is_name(tag) && is_name(class));
            self.0.extend(plain.map(|(_, class)| class));
        }
    }

    pub(super) fn has_any(&self, classes: &str) -> bool {
        classes.split_whitespace().any(|class| self.0.contains(class))
    }
}

pub(super) fn strikes_out(declarations: &str) -> bool {
    declarations.to_lowercase().contains("line-through")
}

fn is_name(text: &str) -> bool {
    text.chars().all(|character| character.is_alphanumeric() || "-_".contains(character))
}
