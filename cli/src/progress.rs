//! Progress on standard error: a bar on a terminal, and elsewhere a line when there is news.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

pub const BYTES: &str = "bytes";
const BETWEEN_LINES: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    unit: &'static str,
    last_line: Arc<Mutex<Line>>,
}

#[derive(Default)]
struct Line {
    printed_after: Duration,
    /// Without the time left, which changes even while the work stands still.
    text: String,
}

impl Progress {
    /// The bar goes away with its last clone.
    pub fn new(doing: impl ToString, unit: &'static str) -> Self {
        let bar = ProgressBar::no_length()
            .with_message(doing.to_string())
            .with_finish(ProgressFinish::AndClear);
        let progress = Self { bar, unit, last_line: Arc::default() };
        progress.style(&format!("{{msg}}: {{human_pos}} {unit}"));
        progress
    }

    pub fn add_total(&self, more: u64) {
        self.bar.set_length(self.bar.length().unwrap_or(0) + more);
        self.style(match self.unit {
            BYTES => "{msg} [{bar:30}] {bytes} of {total_bytes}, {eta} left",
            _ => "{msg} [{bar:30}] {percent}%, {eta} left",
        });
    }

    pub fn say(&self, doing: String) {
        self.bar.set_message(doing);
    }

    pub fn position(&self) -> u64 {
        self.bar.position()
    }

    pub fn advance(&self, more: u64) {
        self.set(self.bar.position() + more);
    }

    pub fn set(&self, done: u64) {
        self.bar.set_position(done);
        if self.bar.is_hidden() && done > 0 {
            self.print_if_new(done);
        }
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    fn print_if_new(&self, done: u64) {
        let mut last = self.last_line.lock().unwrap_or_else(PoisonError::into_inner);
        let elapsed = self.bar.elapsed();
        if elapsed < last.printed_after + BETWEEN_LINES {
            return;
        }
        let (count, time_left) = match (self.bar.length(), self.unit) {
            (Some(total), BYTES) => (
                format!("{} of {}", HumanBytes(done), HumanBytes(total)),
                format!(", {} left", HumanDuration(self.bar.eta())),
            ),
            (Some(total), unit) => (format!("{done} of {total} {unit}"), String::new()),
            (None, unit) => (format!("{done} {unit}"), String::new()),
        };
        let text = format!("{}: {count}", self.bar.message());
        if text != last.text {
            tracing::info!("{text}{time_left}");
            *last = Line { printed_after: elapsed, text };
        }
    }

    fn style(&self, template: &str) {
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.bar.set_style(style.progress_chars("=> "));
        }
    }
}
