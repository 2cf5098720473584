//! Redaction makes a record anew if it has anything to remove, so that nothing later can see that.

use std::fmt::Write;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use smallvec::SmallVec;
use tidemark_config::{Redaction, TableConfig, same_name};
use tidemark_ports::{Context, Error, Result};

use crate::transform::separate;
use crate::{Cause, DocumentId, Documents, Key, Kind, Names, NewObject, Value};

pub const SECRET_VARIABLE: &str = "TIDEMARK_REDACT_SECRET";
const MIN_SECRET_BYTES: usize = 16;
const MASK: &str = "\"***\"";

/// The key of `redact = "hash"`. It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, Default)]
pub struct Secret(Vec<u8>);

impl Secret {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    pub fn from_env() -> Self {
        Self(std::env::var_os(SECRET_VARIABLE).unwrap_or_default().into_encoded_bytes())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What to tell the operator about a secret that can be guessed.
    pub fn weakness(&self) -> Option<String> {
        (self.0.len() < MIN_SECRET_BYTES).then(|| {
            format!(
                "{SECRET_VARIABLE} is so short that it can be guessed, and the hashes undone; \
                 use {MIN_SECRET_BYTES} random characters or more"
            )
        })
    }

    /// Tells it from another secret, and says no more of it than a hashed value does.
    pub fn fingerprint(&self) -> Result<String> {
        // Not UTF-8, so that it is the hash of no record's value.
        let digest = self.keyed_hash()?.chain_update(b"\xFFfingerprint").finalize().into_bytes();
        Ok(digest[..8].iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// What `redact = "hash"` makes of a value.
    pub fn hash(&self, text: &str) -> Result<String> {
        let digest = self.keyed_hash()?.chain_update(text).finalize().into_bytes();
        Ok(digest.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    fn keyed_hash(&self) -> Result<Hmac<Sha256>> {
        Hmac::new_from_slice(&self.0).context("preparing the keyed hash")
    }
}

pub struct Redactor {
    rules: Vec<(Vec<String>, Redaction)>,
    /// Those with which the rules' paths begin.
    names: Names,
    keyed_hash: Hmac<Sha256>,
}

/// What is left of a rule's path, below the value at hand.
type Rule<'a> = (&'a [String], Redaction);

impl Redactor {
    /// `None` if the entry redacts nothing.
    pub fn new(entry: &TableConfig, secret: &Secret) -> Result<Option<Self>> {
        if secret.is_empty() && entry.hashes() {
            return Err(Error::config(format!(
                "table \"{}\" redacts by hash, which needs a secret; set {SECRET_VARIABLE} to the one that the lake has hashed with or, the first time, to a long random string that you keep",
                entry.name
            )));
        }
        let rules: Vec<_> =
            entry.redact.iter().map(|(field, how)| (field.names().to_vec(), *how)).collect();
        let keyed_hash = secret.keyed_hash()?;
        let names = Names::of(rules.iter().map(|(path, _)| path[0].as_str()));
        Ok((!rules.is_empty()).then_some(Self { rules, names, keyed_hash }))
    }

    /// Takes an object.
    pub fn redact(&self, documents: &mut Documents, row: DocumentId) -> Result<DocumentId, Cause> {
        let (row, mut inner) = (documents.get(row), SmallVec::<[Rule<'_>; 4]>::new());
        let mut redacted = NewObject::from_members_of(Some(row));
        for (key, value) in row.fields_among(self.names) {
            let rules = self.rules.iter().map(|(path, how)| (path.as_slice(), *how));
            inner.clear();
            rules_below(rules, key).for_each(|rule| inner.push(rule));
            if !inner.is_empty() {
                redacted.leave_out(value);
                if !drops(&inner) {
                    self.write(redacted.value_of(key.json()), value, &inner);
                }
            }
        }
        redacted.keep_rest();
        documents.add(&redacted)
    }

    fn write(&self, out: &mut String, value: Value<'_>, rules: &[Rule<'_>]) {
        let here = rules.iter().find(|(rest, _)| rest.is_empty()).map(|(_, how)| *how);
        match (value.kind(), here) {
            (Kind::Array, _) if !rules.is_empty() => {
                out.push('[');
                for item in value.items() {
                    separate(out);
                    self.write(out, item, rules);
                }
                out.push(']');
            }
            (Kind::Object, None) if !rules.is_empty() => self.write_object(out, value, rules),
            (Kind::Null, _) | (_, None) => out.push_str(value.json()),
            (_, Some(Redaction::Hash)) => {
                let digest = self
                    .keyed_hash
                    .clone()
                    .chain_update(value.text().as_bytes())
                    .finalize()
                    .into_bytes();
                out.push('"');
                digest.iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
                out.push('"');
            }
            (_, Some(_)) => out.push_str(MASK),
        }
    }

    fn write_object(&self, out: &mut String, object: Value<'_>, rules: &[Rule<'_>]) {
        out.push('{');
        for (key, value) in object.fields() {
            let inner = Vec::from_iter(rules_below(rules.iter().copied(), key));
            if !drops(&inner) {
                separate(out);
                out.extend([key.json(), ":"]);
                self.write(out, value, &inner);
            }
        }
        out.push('}');
    }
}

/// What is left of `path` below a key. A flattened key such as `user.email` counts as its parts.
#[inline]
fn below<'a>(path: &'a [String], key: &str) -> Option<&'a [String]> {
    let (first, rest) = path.split_first()?;
    if same_name(first, key) {
        return Some(rest);
    } else if !key.bytes().any(|byte| byte == b'.') {
        return None;
    }
    key.split('.').try_fold(path, |path, part| match path.split_first() {
        Some((name, rest)) => same_name(name, part).then_some(rest),
        None => Some(path),
    })
}

fn rules_below<'a>(
    rules: impl Iterator<Item = Rule<'a>>,
    key: Key<'_>,
) -> impl Iterator<Item = Rule<'a>> {
    let name = key.text();
    rules.filter_map(move |(path, how)| Some((below(path, &name)?, how)))
}

fn drops(rules: &[Rule<'_>]) -> bool {
    rules.iter().any(|(rest, how)| rest.is_empty() && *how == Redaction::Drop)
}
