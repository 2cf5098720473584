use std::fmt;
use std::str::FromStr;

use tidemark_ports::TableName;

use crate::FieldPath;

/// A table's name, in which `${field}` stands for a value of each record.
#[derive(Clone, Debug)]
pub struct NameTemplate {
    parts: Vec<NamePart>,
    fixed: Option<TableName>,
}

#[derive(Clone, Debug)]
pub enum NamePart {
    Text(String),
    Field(FieldPath),
}

impl NameTemplate {
    pub fn parts(&self) -> &[NamePart] {
        &self.parts
    }

    /// The one table, if no field is in the name.
    pub fn fixed(&self) -> Option<&TableName> {
        self.fixed.as_ref()
    }

    /// Whether the table's name begins as this template's names do.
    pub(crate) fn can_make(&self, table: &TableName) -> bool {
        match self.parts.first() {
            Some(NamePart::Text(start)) => {
                self.fixed.is_none() && table.to_string().starts_with(start)
            }
            _ => true,
        }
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
        let name = name.map_err(|error| error.to_string().replacen(&example, text, 1))?;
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
