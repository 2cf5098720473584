use std::io::{self, BufRead, BufReader};

use clap::{Args, ValueEnum};
use tidemark_indexer::{Answer, Filter, Hit, Query, Unanswered};
use tidemark_ports::{Context, Error, Result, rfc3339};

use crate::output::printable;
use crate::search_ports::SearchPorts;
use crate::setup::Setup;
use crate::text::as_utf8;

const SHOWN_CHARACTERS: usize = 300;

#[derive(Args)]
pub struct Arguments {
    index: String,
    /// Plain text; "-" reads one query a line from standard input
    query: String,
    #[arg(long, value_enum, ignore_case = true, default_value_t = Mode::Hybrid)]
    mode: Mode,
    /// The most hits to print
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
    /// Only rows whose field, one of the index's `fields`, passes: lang=en, lang!=de, 'year>=2024',
    /// 'updated<2026-03-01'. Repeat FIELD=VALUE for alternatives
    #[arg(long = "filter", value_name = "FIELD=VALUE")]
    filters: Vec<Filter>,
    /// Say on standard error how long each query took
    #[arg(long)]
    timing: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Mode {
    /// Both rankings, fused
    Hybrid,
    /// By words, with BM25
    Keyword,
    /// By meaning, with the embedding model
    Vector,
}

impl From<Mode> for tidemark_indexer::Mode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Hybrid => Self::Hybrid,
            Mode::Keyword => Self::Keyword,
            Mode::Vector => Self::Vector,
        }
    }
}

pub async fn run(setup: &Setup, arguments: Arguments) -> Result<()> {
    let Arguments { index, query, mode, limit, filters, timing } = arguments;
    setup.index_named(&setup.config_in_force().await?, &index)?;
    let ports = SearchPorts::open(setup, setup.lake().await?).await?;
    let mode = mode.into();
    let answer = async |text: &str| {
        let answer =
            ports.indexer.answer(&index, Query { text, mode, limit, filters: &filters }).await?;
        if timing {
            let [embedding, search] =
                [answer.embedding_time, answer.search_time].map(|time| time.as_millis_f64());
            tracing::info!("embedding: {embedding:.2} ms, search: {search:.2} ms");
        }
        Ok::<_, Unanswered>(setup.output().result(&answer.to_json(text), &describe(text, &answer))?)
    };

    if query != "-" {
        return answer(&query).await.map_err(|why| why.into_error(&index));
    }
    let mut refused = 0;
    for (number, line) in (1..).zip(BufReader::new(as_utf8(io::stdin())).split(b'\n')) {
        let line = line.context("reading standard input")?;
        match answer(String::from_utf8_lossy(&line).trim_end_matches('\r')).await {
            Err(why @ Unanswered::Refused) => {
                tracing::error!("line {number}: {}", why.into_error(&index));
                refused += 1;
            }
            answered => answered.map_err(|why| why.into_error(&index))?,
        }
    }
    match refused {
        0 => Ok(()),
        _ => Err(Error::failed(format!("{refused} of the queries got no answer"))),
    }
}

fn describe(query: &str, answer: &Answer) -> String {
    let mut text = String::new();
    for (rank, hit) in (1..).zip(&answer.hits) {
        let mut excerpt = hit.text.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = excerpt.char_indices().nth(SHOWN_CHARACTERS) {
            excerpt.replace_range(end.., "…");
        }
        text += &format!("{rank:2}. {}\n    {}\n", printable(&title(hit)), printable(&excerpt));
    }
    let watermark = answer.watermark.map_or("none yet".to_owned(), rfc3339);
    format!("{text}query: {query:?}, hits: {}, watermark: {watermark}", answer.hits.len())
}

fn title(hit: &Hit) -> String {
    let Hit { key, chunk, score, .. } = hit;
    let heading = hit.heading.as_ref().map_or_else(String::new, |heading| format!(" › {heading}"));
    let page = hit.page.map_or_else(String::new, |page| format!("page {page}, "));
    let similarity = hit.similarity.map_or_else(String::new, |it| format!(", similarity {it:.2}"));
    format!("{key}{heading} ({page}chunk {chunk}, score {score:.4}{similarity})")
}
