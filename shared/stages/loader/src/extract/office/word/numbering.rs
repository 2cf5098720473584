//! The numbers of clauses, headings and items. Word stores only the rules for counting them.

use std::collections::{HashMap, HashSet};

use crate::extract::office::xml::Element;

const LEVELS: usize = 9;
const LONGEST_PATTERN: usize = 100;
pub(super) const BULLET: &str = "*";

pub(super) struct Numbering<'a> {
    lists: HashMap<usize, List<'a>>,
    /// Lists that share a definition go on counting from one another.
    counts: HashMap<usize, [Option<usize>; LEVELS]>,
    begun: HashSet<(usize, usize)>,
}

struct List<'a> {
    definition: usize,
    levels: [Option<&'a Element>; LEVELS],
    restarts: [Option<usize>; LEVELS],
}

impl<'a> Numbering<'a> {
    pub(super) fn of(part: &'a Element) -> Self {
        let (mut definitions, mut by_style) = (HashMap::new(), HashMap::new());
        for definition in part.all("abstractNum") {
            let Some(id) = definition.number("abstractNumId") else { continue };
            definitions
                .insert(id, (by_level(definition, "lvl"), definition.value_at("numStyleLink")));
            by_style.extend(definition.value_at("styleLink").map(|style| (style, id)));
        }
        let list = |list: &'a Element| {
            let id = list.number_at("abstractNumId")?;
            let linked = definitions.get(&id)?.1.and_then(|style| by_style.get(style));
            let definition = *linked.unwrap_or(&id);
            let (defined, overrides) =
                (definitions.get(&definition)?.0, by_level(list, "lvlOverride"));
            let levels =
                std::array::from_fn(|n| overrides[n].and_then(|it| it.at("lvl")).or(defined[n]));
            let restarts = overrides.map(|it| it?.number_at("startOverride"));
            Some((list.number("numId")?, List { definition, levels, restarts }))
        };
        let lists = part.all("num").into_iter().filter_map(list).collect();
        Self { lists, counts: HashMap::new(), begun: HashSet::new() }
    }

    /// Counts a paragraph, and gives what Word shows before it.
    pub(super) fn next_label(&mut self, id: usize, level: usize) -> Option<String> {
        let list = self.lists.get(&id)?;
        let rule = (*list.levels.get(level)?)?;
        let start = |level: usize| {
            list.restarts[level]
                .or(list.levels[level].and_then(|it| it.number_at("start")))
                .unwrap_or(1)
        };
        let counts = self.counts.entry(list.definition).or_default();
        if self.begun.insert((id, level)) && list.restarts[level].is_some() {
            counts[level] = None;
        }
        counts[level] = Some(counts[level].map_or(start(level), |count| count.saturating_add(1)));
        counts[level + 1..].fill(None);
        if rule.value_at("numFmt") == Some("bullet") {
            return Some(BULLET.to_owned());
        }
        let mut label: String = rule.value_at("lvlText")?.chars().take(LONGEST_PATTERN).collect();
        let only_digits = rule.switch_at("isLgl") == Some(true);
        for (outer, count) in counts.iter_mut().enumerate().take(level + 1) {
            let format =
                list.levels[outer].and_then(|it| it.value_at("numFmt")).filter(|_| !only_digits);
            let number = spelled(*count.get_or_insert(start(outer)), format.unwrap_or_default());
            label = label.replace(&format!("%{}", outer + 1), &number);
        }
        Some(label).filter(|label| !label.trim().is_empty())
    }
}

fn by_level<'a>(parent: &'a Element, name: &str) -> [Option<&'a Element>; LEVELS] {
    let all = parent.all(name);
    std::array::from_fn(|level| all.iter().copied().find(|it| it.number("ilvl") == Some(level)))
}

fn spelled(number: usize, format: &str) -> String {
    match (format, number) {
        ("none", _) => String::new(),
        ("decimalZero", _) => format!("{number:02}"),
        // After z comes aa, and then bb.
        ("lowerLetter", 1..=780) => {
            char::from(b'a' + ((number - 1) % 26) as u8).to_string().repeat(number.div_ceil(26))
        }
        ("upperLetter", _) => spelled(number, "lowerLetter").to_uppercase(),
        ("lowerRoman", 1..4000) => roman(number),
        ("upperRoman", _) => spelled(number, "lowerRoman").to_uppercase(),
        _ => number.to_string(),
    }
}

fn roman(mut number: usize) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut numeral = String::new();
    for (value, letters) in values.into_iter().zip("m cm d cd c xc l xl x ix v iv i".split(' ')) {
        numeral += &letters.repeat(number / value);
        number %= value;
    }
    numeral
}
