use serde::{Deserialize, Serialize};

/// Whose stems and stop words a search index uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
pub enum Language {
    Arabic,
    Chinese,
    Danish,
    Dutch,
    #[default]
    English,
    Finnish,
    French,
    German,
    Greek,
    Hungarian,
    Italian,
    Japanese,
    Korean,
    Norwegian,
    Portuguese,
    Romanian,
    Russian,
    Spanish,
    Swedish,
    Turkish,
    /// Words are taken as they are.
    None,
}

const NAMES: [(Language, &str); 21] = [
    (Language::Arabic, "arabic"),
    (Language::Chinese, "chinese"),
    (Language::Danish, "danish"),
    (Language::Dutch, "dutch"),
    (Language::English, "english"),
    (Language::Finnish, "finnish"),
    (Language::French, "french"),
    (Language::German, "german"),
    (Language::Greek, "greek"),
    (Language::Hungarian, "hungarian"),
    (Language::Italian, "italian"),
    (Language::Japanese, "japanese"),
    (Language::Korean, "korean"),
    (Language::Norwegian, "norwegian"),
    (Language::Portuguese, "portuguese"),
    (Language::Romanian, "romanian"),
    (Language::Russian, "russian"),
    (Language::Spanish, "spanish"),
    (Language::Swedish, "swedish"),
    (Language::Turkish, "turkish"),
    (Language::None, "none"),
];

impl Language {
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(language, _)| *language == self).map_or("none", |(_, name)| name)
    }

    /// Chinese, Japanese and Korean have no stems here, and their other words are mostly English.
    pub fn for_stems(self) -> Self {
        match self {
            Self::Chinese | Self::Japanese | Self::Korean => Self::English,
            other => other,
        }
    }
}

impl TryFrom<String> for Language {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let found = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|(language, _)| *language).ok_or_else(|| {
            let names = NAMES.map(|(_, name)| name).join(", ");
            format!("{text:?} is not a language of the index; use one of {names}")
        })
    }
}

impl From<Language> for &str {
    fn from(language: Language) -> Self {
        language.name()
    }
}
