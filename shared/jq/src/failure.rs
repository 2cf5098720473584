//! Why a program gave no result for a record.

use std::fmt;

use crate::limits::*;

/// Why a program gave no result for a record. Running it again gives the same failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    kind: FailureKind,
    text: String,
}

/// Whose fault a [`Failure`] is, or which limit was passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The program raised an error and did not catch it.
    Program,
    /// The input or an output is not JSON.
    NotJson,
    /// See [`BASE_STEPS`].
    Steps,
    /// See [`MAX_STACK_BYTES`].
    Recursion,
    /// See [`MAX_MEMORY_BYTES`].
    Memory,
    /// See [`MAX_DEPTH`].
    Depth,
    /// See [`MAX_OUTPUTS`].
    Outputs,
    /// See [`MAX_OUTPUT_BYTES`].
    OutputBytes,
}

impl Failure {
    pub(crate) fn new(kind: FailureKind, text: impl fmt::Display) -> Self {
        Self { kind, text: shorten(text.to_string(), MAX_FAILURE_BYTES) }
    }

    pub fn kind(&self) -> FailureKind {
        self.kind
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Failure {}

pub(crate) fn shorten(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes - "...".len()));
        text.push_str("...");
    }
    text
}
