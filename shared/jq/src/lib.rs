//! Runs users' jq programs on records, within limits. Depends on no other Tidemark crate.

mod failure;
mod limits;

use std::{fmt, sync::Arc};

use jaq_core::load::{Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Filter, Vars, data::JustLut};
use jaq_json::Val;

pub use failure::{Failure, FailureKind};
pub use limits::*;

/// A compiled jq program.
#[derive(Clone)]
pub struct Program(Arc<Filter<JustLut<Val>>>);

impl Program {
    pub fn compile(code: &str) -> Result<Self, String> {
        let defs = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
        let funs = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
        let arena = Arena::default();
        let modules = Loader::new(defs).load(&arena, File { code, path: () });
        let modules = modules.map_err(|e| format!("{e:?}"))?;
        let filter = Compiler::default().with_funs(funs).compile(modules);
        Ok(Self(Arc::new(filter.map_err(|e| format!("{e:?}"))?)))
    }

    /// The program's outputs for one JSON text, each as compact JSON.
    pub fn run(&self, json: &[u8]) -> Result<Vec<Vec<u8>>, Failure> {
        let input = jaq_json::read::parse_single(json);
        let input = input.map_err(|e| Failure::new(FailureKind::NotJson, e))?;
        let ctx = Ctx::<JustLut<Val>>::new(&self.0.lut, Vars::new([]));
        let fail = |e| Failure::new(FailureKind::Program, format!("{e:?}"));
        self.0.id.run((ctx, input)).map(|v| Ok(v.map_err(fail)?.to_string().into())).collect()
    }

    /// Whether any output is neither `false` nor `null`.
    pub fn is_true_for(&self, json: &[u8]) -> Result<bool, Failure> {
        Ok(self.run(json)?.iter().any(|out| out != b"false" && out != b"null"))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Program")
    }
}
