use std::fmt;

/// Why an answer may be worse than its mode's usual one. It is logged, so it holds no query's text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// A hybrid query got no vector, for this cause.
    KeywordOnly(String),
    AwaitingVectors,
    /// A filter's value is probably a mistake.
    Filter {
        field: String,
        cause: String,
    },
}

impl fmt::Display for Shortfall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeywordOnly(cause) => write!(formatter, "searching by keyword alone: {cause}"),
            Self::AwaitingVectors => {
                formatter.write_str("some chunks await their vectors, and only keywords find them")
            }
            Self::Filter { field, cause } => {
                write!(formatter, "check the value in the filter on {field:?}: {cause}")
            }
        }
    }
}
