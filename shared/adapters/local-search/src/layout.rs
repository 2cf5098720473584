//! How chunks are stored in tantivy, and how words and filters become its queries.

use std::ops::Bound;

use tantivy::query::{
    AllQuery, BooleanQuery, ConstScoreQuery, Occur, Query, RangeQuery, TermSetQuery,
};
use tantivy::schema::{
    FAST, Field, FieldType, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing,
    TextOptions, Value,
};
use tantivy::{TantivyDocument, Term};
use tidemark_ports::{Chunk, Context, Error, IndexEntry, Result, TagFilter};

use crate::analysis::Analysis;
use crate::vectors;

pub(crate) const VECTOR_FIELD: &str = "vector_v1";
const WORDS_FIELD: &str = "words";

pub(crate) struct Layout {
    pub schema: Schema,
    pub analysis: Analysis,
    id: Field,
    /// The whole chunk, as JSON.
    chunk: Field,
    words: Field,
    tags: Field,
    vector: Field,
}

impl Layout {
    pub(crate) fn new(analysis: Analysis) -> Self {
        let words = TextFieldIndexing::default()
            .set_tokenizer(&analysis.name())
            .set_index_option(IndexRecordOption::WithFreqs);
        // A range reads a fast field in one pass, and else must visit each of its terms.
        let tags = if analysis == Analysis::First { STRING } else { STRING | FAST };
        let mut schema = Schema::builder();
        Self {
            id: schema.add_text_field("id", STRING),
            chunk: schema.add_text_field("chunk_v1", STORED),
            words: schema
                .add_text_field(WORDS_FIELD, TextOptions::default().set_indexing_options(words)),
            tags: schema.add_text_field("tags", tags),
            vector: schema.add_bytes_field(VECTOR_FIELD, FAST),
            schema: schema.build(),
            analysis,
        }
    }

    /// `None` if this release makes no such schema.
    pub(crate) fn of(schema: &Schema) -> Option<Self> {
        let words = schema.get_field_entry(schema.get_field(WORDS_FIELD).ok()?);
        let FieldType::Str(options) = words.field_type() else { return None };
        let analysis = Analysis::named(options.get_indexing_options()?.tokenizer())?;
        Some(Self::new(analysis)).filter(|layout| layout.schema == *schema)
    }

    pub(crate) fn id_term(&self, id: &str) -> Term {
        Term::from_field_text(self.id, id)
    }

    pub(crate) fn document(&self, entry: &IndexEntry) -> Result<TantivyDocument> {
        let mut document = TantivyDocument::new();
        document.add_text(self.id, &entry.chunk.id);
        document
            .add_text(self.chunk, serde_json::to_string(&entry.chunk).context("storing a chunk")?);
        document.add_text(self.words, self.analysis.document_text(&entry.chunk.text));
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
        self.analysis
            .analyzer()
            .token_stream(&self.analysis.query_text(text))
            .process(&mut |token| terms.push(Term::from_field_text(self.words, &token.text)));
        Box::new(BooleanQuery::new_multiterms_query(terms))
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
