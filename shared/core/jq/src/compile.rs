//! Turns a program's text into a filter, or into a message for its author.

use std::thread;

use jaq_core::compile::Undefined;
use jaq_core::load::parse::{Def, Term};
use jaq_core::load::{Arena, File, Lexer, Loader, Parser};
use jaq_core::{Compiler, Ctx, Filter, Vars};

use crate::failure::{shorten, uncaught};
use crate::meter::{Context, Metered};
use crate::steps::{Expression, Recognizer, Step};
use crate::value::Value;
use crate::{Arrival, Failure, MAX_PROGRAM_BYTES, arrival, builtins, rewrite};

/// jaq recurses over the program, at worst once for each byte.
const STACK_PER_PROGRAM_BYTE: usize = 4 << 10;

/// What the interpreter runs.
pub struct Compiled {
    filter: Filter<Metered>,
    reads_arrival: bool,
}

impl Compiled {
    pub fn outputs(
        &self,
        input: Value,
        arrival: Arrival<'_>,
    ) -> impl Iterator<Item = Result<Value, Failure>> + use<'_> {
        let variables = self.reads_arrival.then(|| arrival.values()).into_iter().flatten();
        let context = Ctx::<Metered>::new(Context::new(&self.filter.lut), Vars::new(variables));
        self.filter.id.run((context, input)).map(|output| output.map_err(uncaught))
    }
}

pub fn compile(code: &str) -> Result<Compiled, String> {
    with_parsed(code, |term| link(code, term))
}

/// The program as steps, and as one expression, as far as it has these forms.
pub fn recognize(code: &str) -> Result<(Option<Vec<Step>>, Option<Expression>), String> {
    with_parsed(code, |term| {
        Ok((Recognizer::new(code).steps(&term), Recognizer::new(code).expression(&term, &[])))
    })
}

fn with_parsed<'a, T: Send>(
    code: &'a str,
    work: impl FnOnce(Term<&'a str>) -> Result<T, String> + Send,
) -> Result<T, String> {
    if code.len() > MAX_PROGRAM_BYTES {
        return Err(format!("the program is longer than {} KB", MAX_PROGRAM_BYTES >> 10));
    }
    let thread = thread::Builder::new().stack_size((2 << 20) + code.len() * STACK_PER_PROGRAM_BYTE);
    thread::scope(|scope| {
        let compiling = thread.spawn_scoped(scope, || work(parse(code)?));
        // As fatal as a lack of memory. An error here would be blamed on the record at hand.
        let compiling = compiling.expect("the system can start a thread");
        compiling.join().unwrap_or_else(|_| Err("the program cannot be compiled".to_owned()))
    })
}

fn parse(code: &str) -> Result<Term<&str>, String> {
    let syntax_error = |expected: &str, found: &str| {
        let what = match found.lines().next() {
            Some(found) => format!("`{}`", shorten(found.to_owned(), 30)),
            None => "the end of the program".to_owned(),
        };
        format!("{}: syntax error: expected {expected}, found {what}", place(code, found))
    };
    let tokens = Lexer::new(code).lex();
    let tokens = tokens.map_err(|errors| syntax_error(errors[0].0.as_str(), errors[0].1))?;
    let mut term = Parser::new(&tokens).parse(|parser| parser.term()).map_err(|errors| {
        let (expected, found) = &errors[0];
        let expected = match expected.as_str() {
            "nothing" => "an operator or the end of the program",
            "term" => "an expression",
            other => other,
        };
        syntax_error(expected, found.map_or(&code[code.len()..], |token| token.0))
    })?;
    rewrite::make_safe(&mut term)?;
    Ok(term)
}

/// `body` is `code`, or a piece of it.
pub fn link<'a>(code: &'a str, body: Term<&'a str>) -> Result<Compiled, String> {
    // The loader takes a parsed program only as a definition.
    let mut definitions: Vec<Def<&str>> = builtins::definitions().collect();
    definitions.push(Def { name: "_program", args: Vec::new(), body });
    let arena = Arena::default();
    let modules = Loader::new(definitions).load(&arena, File { code: "_program", path: () });
    let modules = modules.expect("a lone call parses");
    let natives: Vec<(&str, _, _)> = builtins::natives().collect();
    let reads_arrival = arrival::may_be_read_by(code);
    let variables = arrival::VARIABLES.into_iter().filter(|_| reads_arrival);
    let filter =
        Compiler::default().with_funs(natives).with_global_vars(variables).compile(modules);
    filter.map(|filter| Compiled { filter, reads_arrival }).map_err(|errors| {
        let (name, undefined) = &errors[0].1[0];
        let cause = match undefined {
            _ if builtins::WITHHELD.contains(name) => format!("{name} is not available here"),
            Undefined::Filter(arity) => format!("unknown function {name}/{arity}"),
            other => format!("unknown {} {name}", other.as_str()),
        };
        format!("{}: {cause}", place(code, name))
    })
}

/// Where `part`, a slice of `code`, starts.
fn place(code: &str, part: &str) -> String {
    let offset = part.as_ptr().addr().wrapping_sub(code.as_ptr().addr());
    let before = code.get(..offset).unwrap_or(code);
    let column = before.chars().rev().take_while(|char| *char != '\n').count() + 1;
    format!("line {}, column {column}", before.matches('\n').count() + 1)
}
