//! How a model is to be used, by the files that sentence-transformers saves with it.

use serde_json::Value;

use super::pooling::Pooling;

/// Attention takes memory by the square of this. A longer text is embedded in parts.
const MOST_TOKENS: usize = 1024;
const USUAL_TOKENS: usize = 512;

#[derive(Default)]
pub(super) struct Settings {
    /// The marker tokens included.
    pub max_tokens: usize,
    pub lowers_case: bool,
    pub pooling: Pooling,
    pub query_prompt: String,
    pub document_prompt: String,
}

/// Each is null if the model lacks the file.
pub(super) struct Configs<'a> {
    pub network: &'a Value,
    pub tokenizer: &'a Value,
    pub sentences: &'a Value,
    pub pooling: &'a Value,
    pub usage: &'a Value,
}

impl Settings {
    pub(super) fn new(configs: &Configs) -> Result<Self, String> {
        let Configs { network, tokenizer, sentences, pooling, usage } = configs;
        let limits = [
            &sentences["max_seq_length"],
            &tokenizer["model_max_length"],
            &network["max_position_embeddings"],
        ];
        let [chosen, readable, positions] = limits.map(|it| it.as_u64().map(|it| it as usize));
        let max_tokens = chosen.or(readable).unwrap_or(USUAL_TOKENS);
        let prompt = |names: &[&str]| {
            let mut names = names.iter().copied().chain(usage["default_prompt_name"].as_str());
            let prompt = |name| usage["prompts"][name].as_str().filter(|it| !it.is_empty());
            names.find_map(prompt).unwrap_or_default().to_owned()
        };
        let settings = Self {
            max_tokens: max_tokens.min(positions.unwrap_or(usize::MAX)).min(MOST_TOKENS),
            lowers_case: sentences["do_lower_case"] == true,
            pooling: pooling_of(pooling)?,
            query_prompt: prompt(&["query"]),
            document_prompt: prompt(&["document", "passage", "corpus"]),
        };
        let has_prompt = !(settings.query_prompt.is_empty() && settings.document_prompt.is_empty());
        if has_prompt && pooling["include_prompt"] == false {
            return Err("its pooling leaves out the prompt, which is not supported".to_owned());
        }
        Ok(settings)
    }
}

/// The folder of the pooling's config, from `modules.json`.
pub(super) fn pooling_folder(modules: &Value) -> Result<&str, String> {
    let mut folder = "1_Pooling";
    for module in modules.as_array().into_iter().flatten() {
        let kind = module["type"].as_str().and_then(|kind| kind.rsplit('.').next());
        let path = module["path"].as_str().unwrap_or_default();
        let is_plain = path.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match kind.unwrap_or_default() {
            "Pooling" if is_plain && !path.is_empty() => folder = path,
            "Transformer" if path.is_empty() => {}
            "Normalize" => {}
            kind => return Err(format!("its module {kind:?} in {path:?} is not supported")),
        }
    }
    Ok(folder)
}

/// Older files have a flag for each mode, and newer ones name it.
fn pooling_of(config: &Value) -> Result<Pooling, String> {
    let entries = config.as_object().into_iter().flatten();
    let flagged = entries.filter(|(_, is_on)| **is_on == true);
    let mut modes =
        Vec::from_iter(flagged.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")));
    match &config["pooling_mode"] {
        Value::Array(named) => modes.extend(named.iter().filter_map(Value::as_str)),
        named => modes.extend(named.as_str()),
    }
    match modes[..] {
        [] | ["mean" | "mean_tokens" | "mean_sqrt_len_tokens"] => Ok(Pooling::Mean),
        ["max" | "max_tokens"] => Ok(Pooling::Max),
        ["cls" | "cls_token"] => Ok(Pooling::First),
        ["lasttoken"] => Ok(Pooling::Last),
        _ => Err(format!("its pooling by {} is not supported", modes.join(" and "))),
    }
}
