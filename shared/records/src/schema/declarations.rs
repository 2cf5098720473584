use tidemark_config::{ColumnType, TableConfig, same_name};

/// What the config says about one place in the schema, on the way down through it.
#[derive(Clone)]
pub struct Declarations<'a> {
    entry: Option<&'a TableConfig>,
    /// Lists and maps add nothing to it.
    path: Vec<String>,
    declared: Option<&'a ColumnType>,
    /// In `columns`, and not only implied by being used as a time.
    is_explicit: bool,
}

impl<'a> Declarations<'a> {
    pub fn of(entry: &'a TableConfig) -> Self {
        Self { entry: Some(entry), path: Vec::new(), declared: None, is_explicit: false }
    }

    /// One column on its own, taken as declared.
    pub fn of_column(name: &str, declared: &'a ColumnType) -> Self {
        Self {
            entry: None,
            path: vec![name.to_owned()],
            declared: Some(declared),
            is_explicit: true,
        }
    }

    pub fn field(&self, name: &str) -> Self {
        let path = [self.path.as_slice(), &[name.to_owned()]].concat();
        if let Some(ColumnType::Struct(fields)) = self.declared {
            let declared = fields
                .iter()
                .find(|(field, _)| same_name(field, name))
                .map(|(_, declared)| declared);
            return Self { path, declared, ..*self };
        }
        let declared = self.entry.and_then(|entry| entry.declared_type(&path));
        let is_explicit =
            self.entry.is_some_and(|entry| entry.columns.iter().any(|(field, _)| field.is(&path)));
        Self { entry: self.entry, path, declared, is_explicit }
    }

    /// A list's items, or a map's values.
    pub fn item(&self) -> Self {
        let declared = match self.declared {
            Some(ColumnType::List(item) | ColumnType::Map(_, item)) => Some(&**item),
            _ => None,
        };
        Self { declared, ..self.clone() }
    }

    pub fn path(&self) -> &[String] {
        &self.path
    }

    pub fn declared(&self) -> Option<&'a ColumnType> {
        self.declared
    }

    pub fn explicit(&self) -> Option<&'a ColumnType> {
        self.declared.filter(|_| self.is_explicit)
    }

    /// The fields that this struct has whether or not a record shows them. A dotted path may
    /// pass through a list or a struct, so it has to wait for a record to show which.
    pub fn declared_names(&self) -> Vec<&'a str> {
        if let Some(ColumnType::Struct(fields)) = self.declared {
            return fields.iter().map(|(name, _)| name.as_str()).collect();
        }
        let Some(entry) = self.entry else { return Vec::new() };
        let times = entry.partition_by.iter().flatten().filter(|partition| partition.is_by_time());
        let paths = entry
            .columns
            .iter()
            .map(|(field, _)| field)
            .chain(&entry.event_time)
            .chain(times.map(|time| &time.field));
        let here = paths.filter(|field| {
            field.is_within(&self.path) && field.names().len() == self.path.len() + 1
        });
        here.map(|field| field.names()[self.path.len()].as_str()).collect()
    }
}
