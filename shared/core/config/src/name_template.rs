use std::fmt;
use std::str::FromStr;

use tidemark_ports::TableName;

use crate::FieldPath;

/// A table's name, in which `${field}` stands for a value of each record.
#[derive(Clone, Debug, PartialEq)]
pub struct NameTemplate {
    parts: Vec<NamePart>,
    fixed: Option<TableName>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NamePart {
    Text(String),
    Field(FieldPath),
}

impl NameTemplate {
    pub fn parts(&self) -> &[NamePart] {
        &self.parts
    }

    /// The one table, if no field is in the name.
    #[inline]
    pub fn fixed(&self) -> Option<&TableName> {
        self.fixed.as_ref()
    }

    pub fn may_make(&self, table: &TableName) -> bool {
        self.fixed() == Some(table) || self.likeness(table).is_some()
    }

    /// Whether it may make every table that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let texts = |template: &Self| {
            let texts = template.parts.iter().map(|part| match part {
                NamePart::Text(text) => Some(text.clone()),
                NamePart::Field(_) => None,
            });
            texts.collect::<Vec<_>>()
        };
        other.fixed().map_or_else(|| texts(self) == texts(other), |table| self.may_make(table))
    }

    /// Whether both might make one table.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let start = |template: &Self| match template.parts.first() {
            Some(NamePart::Text(text)) => text.clone(),
            _ => String::new(),
        };
        match (self.fixed(), other.fixed()) {
            (Some(table), _) => other.may_make(table),
            (_, Some(table)) => self.may_make(table),
            _ => start(self).starts_with(&start(other)) || start(other).starts_with(&start(self)),
        }
    }

    /// How much of this template's text the table's name has, in order. `None` unless it begins as
    /// the template's names do. The end proves nothing, since a name may be cut or get a suffix.
    pub(crate) fn likeness(&self, table: &TableName) -> Option<usize> {
        let name = self.fixed.is_none().then(|| table.to_string())?;
        let (mut rest, mut matched) = (name.as_str(), 0);
        for (position, part) in self.parts.iter().enumerate() {
            let NamePart::Text(text) = part else { continue };
            rest = match rest.split_once(text) {
                _ if position == 0 => rest.strip_prefix(text)?,
                Some((_, after)) => after,
                None => break,
            };
            matched += text.len();
        }
        Some(matched)
    }
}

impl From<TableName> for NameTemplate {
    fn from(table: TableName) -> Self {
        Self { parts: vec![NamePart::Text(table.to_string())], fixed: Some(table) }
    }
}

impl FromStr for NameTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut example = String::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            if let Some(opened) = rest.strip_prefix("${") {
                let unclosed = || format!("{text:?} lacks the \"}}\" that ends its field");
                let (field, after) = opened.split_once('}').ok_or_else(unclosed)?;
                parts.push(NamePart::Field(field.parse()?));
                example.push('x');
                rest = after;
            } else {
                let (literal, after) = rest.split_at(rest.find("${").unwrap_or(rest.len()));
                parts.push(NamePart::Text(literal.to_ascii_lowercase()));
                example.push_str(literal);
                rest = after;
            }
        }
        let name = example.parse::<TableName>();
        let hint = if example.contains(['$', '{']) { "; a field is written ${field}" } else { "" };
        let name = name.map_err(|error| error.to_string().replacen(&example, text, 1) + hint)?;
        let is_fixed = matches!(parts.as_slice(), [NamePart::Text(_)]);
        Ok(Self { parts, fixed: is_fixed.then_some(name) })
    }
}

impl fmt::Display for NameTemplate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            NamePart::Text(text) => formatter.write_str(text),
            NamePart::Field(field) => write!(formatter, "${{{field}}}"),
        })
    }
}
