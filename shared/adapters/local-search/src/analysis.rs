//! Turns text into tantivy's terms.

use tantivy::tokenizer::{
    self, AsciiFoldingFilter, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer,
    StopWordFilter, TextAnalyzer, WhitespaceTokenizer,
};
use tidemark_ports::Language;

use crate::ideographs;

const FIRST_NAME: &str = "english-v1";
const SECOND_SUFFIX: &str = "-v2";
const MAX_WORD_BYTES: usize = 255;

/// The schema records its name. Other rules for words need another one, beside these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Analysis {
    /// Only in indexes that wait for their successor.
    First,
    Second(Language),
}

impl Analysis {
    pub(crate) fn name(self) -> String {
        match self {
            Self::First => FIRST_NAME.to_owned(),
            Self::Second(language) => format!("{}{SECOND_SUFFIX}", language.name()),
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        match name.strip_suffix(SECOND_SUFFIX) {
            Some(language) => language.to_owned().try_into().ok().map(Self::Second),
            None => (name == FIRST_NAME).then_some(Self::First),
        }
    }

    /// What [`Self::analyzer`] is given for a chunk.
    pub(crate) fn document_text(self, text: &str) -> String {
        match self {
            Self::First => ideographs::space_out(text),
            Self::Second(_) => tidemark_words::of_document(text).join(" "),
        }
    }

    pub(crate) fn query_text(self, text: &str) -> String {
        match self {
            Self::First => ideographs::space_out(text),
            Self::Second(_) => tidemark_words::of_query(text).join(" "),
        }
    }

    pub(crate) fn analyzer(self) -> TextAnalyzer {
        let Self::Second(language) = self else { return first_analyzer() };
        let mut steps = TextAnalyzer::builder(WhitespaceTokenizer::default()).dynamic();
        if let Some(language) = snowball(language) {
            if let Some(stop_words) = StopWordFilter::new(language) {
                steps = steps.filter_dynamic(stop_words);
            }
            steps = steps.filter_dynamic(Stemmer::new(language));
        }
        steps.filter_dynamic(AsciiFoldingFilter).build()
    }
}

fn first_analyzer() -> TextAnalyzer {
    let english = tokenizer::Language::English;
    TextAnalyzer::builder(SimpleTokenizer::default())
        .filter(RemoveLongFilter::limit(MAX_WORD_BYTES))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(StopWordFilter::new(english).expect("tantivy has English ones"))
        .filter(Stemmer::new(english))
        .build()
}

fn snowball(language: Language) -> Option<tokenizer::Language> {
    use tokenizer::Language as Snowball;
    Some(match language.for_stems() {
        Language::Arabic => Snowball::Arabic,
        Language::Danish => Snowball::Danish,
        Language::Dutch => Snowball::Dutch,
        Language::English => Snowball::English,
        Language::Finnish => Snowball::Finnish,
        Language::French => Snowball::French,
        Language::German => Snowball::German,
        Language::Greek => Snowball::Greek,
        Language::Hungarian => Snowball::Hungarian,
        Language::Italian => Snowball::Italian,
        Language::Norwegian => Snowball::Norwegian,
        Language::Portuguese => Snowball::Portuguese,
        Language::Romanian => Snowball::Romanian,
        Language::Russian => Snowball::Russian,
        Language::Spanish => Snowball::Spanish,
        Language::Swedish => Snowball::Swedish,
        Language::Turkish => Snowball::Turkish,
        Language::Chinese | Language::Japanese | Language::Korean | Language::None => return None,
    })
}
