//! How chunks are stored in tantivy, and how words and filters become its queries.

use std::ops::Bound;

use tantivy::query::{
    AllQuery, BooleanQuery, BoostQuery, ConstScoreQuery, Occur, Query, RangeQuery, TermSetQuery,
};
use tantivy::schema::{
    FAST, Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value,
};
use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer,
    StopWordFilter, TextAnalyzer,
};
use tantivy::{TantivyDocument, Term};
use tidemark_ports::{Chunk, Context, Error, IndexEntry, Result, TagFilter};

use crate::{ideographs, vectors};

/// The schema records this name. Other rules for words need another one, beside it.
pub(crate) const ANALYZER: &str = "english-v1";
pub(crate) const VECTOR_FIELD: &str = "vector_v1";
const MAX_WORD_BYTES: usize = 255;

pub(crate) struct Layout {
    pub schema: Schema,
    id: Field,
    /// The whole chunk, as JSON.
    chunk: Field,
    words: Field,
    tags: Field,
    vector: Field,
}

pub(crate) fn analyzer() -> TextAnalyzer {
    let stop_words = StopWordFilter::new(Language::English).expect("tantivy has English ones");
    TextAnalyzer::builder(SimpleTokenizer::default())
        .filter(RemoveLongFilter::limit(MAX_WORD_BYTES))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(stop_words)
        .filter(Stemmer::new(Language::English))
        .build()
}

impl Layout {
    pub(crate) fn new() -> Self {
        let words = TextFieldIndexing::default()
            .set_tokenizer(ANALYZER)
            .set_index_option(IndexRecordOption::WithFreqs);
        let mut schema = Schema::builder();
        Self {
            id: schema.add_text_field("id", STRING),
            chunk: schema.add_text_field("chunk_v1", STORED),
            words: schema
                .add_text_field("words", TextOptions::default().set_indexing_options(words)),
            tags: schema.add_text_field("tags", STRING),
            vector: schema.add_bytes_field(VECTOR_FIELD, FAST),
            schema: schema.build(),
        }
    }

    pub(crate) fn id_term(&self, id: &str) -> Term {
        Term::from_field_text(self.id, id)
    }

    pub(crate) fn document(&self, entry: &IndexEntry) -> Result<TantivyDocument> {
        let mut document = TantivyDocument::new();
        document.add_text(self.id, &entry.chunk.id);
        document
            .add_text(self.chunk, serde_json::to_string(&entry.chunk).context("storing a chunk")?);
        document.add_text(self.words, ideographs::space_out(&entry.chunk.text));
        for tag in &entry.tags {
            document.add_text(self.tags, tag);
        }
        if let Some(vector) = &entry.vector {
            document.add_bytes(self.vector, &vectors::to_bytes(vector));
        }
        Ok(document)
    }

    pub(crate) fn chunk(&self, document: &TantivyDocument) -> Result<Chunk> {
        let json = document.get_first(self.chunk).and_then(|value| value.as_str());
        json.and_then(|json| serde_json::from_str(json).ok())
            .ok_or_else(|| Error::failed("a stored chunk is damaged; run `tidemark index rebuild`"))
    }

    pub(crate) fn any_word(&self, text: &str) -> Box<dyn Query> {
        let mut terms = Vec::new();
        analyzer()
            .token_stream(&ideographs::space_out(text))
            .process(&mut |token| terms.push(Term::from_field_text(self.words, &token.text)));
        Box::new(BooleanQuery::new_multiterms_query(terms))
    }

    pub(crate) fn weighted_words(&self, texts: &[(String, f32)]) -> Box<dyn Query> {
        let weighted = |(text, weight): &(String, f32)| -> Box<dyn Query> {
            Box::new(BoostQuery::new(self.any_word(text), *weight))
        };
        Box::new(BooleanQuery::union(texts.iter().map(weighted).collect()))
    }

    /// Filters add nothing to the score. With no `query`, they alone select.
    pub(crate) fn filtered(
        &self,
        query: Option<Box<dyn Query>>,
        filters: &[TagFilter],
    ) -> BooleanQuery {
        let term = |tag: &String| Term::from_field_text(self.tags, tag);
        let mut clauses = vec![(Occur::Must, query.unwrap_or_else(|| Box::new(AllQuery)))];
        for TagFilter { tags, ranges, is_negated } in filters {
            let mut any: Vec<Box<dyn Query>> =
                vec![Box::new(TermSetQuery::new(tags.iter().map(term)))];
            for range in ranges {
                let (start, end) = (term(&range.start), term(&range.end));
                any.push(Box::new(RangeQuery::new(Bound::Included(start), Bound::Excluded(end))));
            }
            let any = ConstScoreQuery::new(Box::new(BooleanQuery::union(any)), 0.0);
            clauses.push((if *is_negated { Occur::MustNot } else { Occur::Must }, Box::new(any)));
        }
        BooleanQuery::new(clauses)
    }
}
