//! Reads a model's files, from a folder or from Hugging Face.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;
use tidemark_ports::{Context, Error, Result};
use xxhash_rust::xxh3::Xxh3;

use super::network::Weights;
use super::settings::{Configs, Settings, pooling_folder};
use super::transformer::Transformer;
use crate::hub::Repository;

pub(super) const TOKENIZER: &str = "tokenizer.json";
const SAFETENSORS: &str = "model.safetensors";
const ONNX: [&str; 2] = ["onnx/model.onnx", "model.onnx"];

pub(super) struct ModelFiles {
    pub settings: Settings,
    pub tokenizer: Vec<u8>,
    pub weights: Weights,
    /// Of every byte that was read.
    pub digest: u64,
}

enum Place {
    Folder(PathBuf),
    Hub(Repository),
}

struct Reader<'a> {
    name: &'a str,
    place: Place,
    digest: Xxh3,
}

impl ModelFiles {
    pub(super) async fn read(name: &str, config_folder: &Path) -> Result<Self> {
        let place = Place::named(name, config_folder).await?;
        let mut reader = Reader { name, place, digest: Xxh3::new() };
        let unusable = |problem| Error::config(problem).about(name);
        let modules = reader.json("modules.json").await?;
        let pooling = format!("{}/config.json", pooling_folder(&modules).map_err(unusable)?);
        let configs = Configs {
            network: &reader.json("config.json").await?,
            tokenizer: &reader.json("tokenizer_config.json").await?,
            sentences: &reader.json("sentence_bert_config.json").await?,
            pooling: &reader.json(&pooling).await?,
            usage: &reader.json("config_sentence_transformers.json").await?,
        };
        let settings = Settings::new(&configs).map_err(unusable)?;
        let tokenizer = reader.bytes(TOKENIZER).await?;
        let tokenizer = tokenizer.ok_or_else(|| unusable(format!("it has no {TOKENIZER}")))?;
        let weights = reader.weights(configs.network).await?;
        Ok(Self { settings, tokenizer, weights, digest: reader.digest.digest() })
    }
}

impl Place {
    async fn named(name: &str, config_folder: &Path) -> Result<Self> {
        let folder = match name.strip_prefix("~/").zip(env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => config_folder.join(name),
        };
        if folder.is_dir() {
            return Ok(Self::Folder(folder));
        }
        let no_folder = format!("there is no folder {:?}", folder.display().to_string());
        if !Repository::is_name(name) {
            return Err(Error::config(format!(
                "{no_folder}; a local lake takes a folder or a Hugging Face name, such as \
                 \"sentence-transformers/all-MiniLM-L12-v2\", and Bedrock's models need an s3:// lake"
            )));
        }
        let repository = Repository::open(name).await;
        repository.map(Self::Hub).map_err(|error| error.about(no_folder))
    }
}

impl Reader<'_> {
    async fn bytes(&mut self, file: &str) -> Result<Option<Vec<u8>>> {
        let path = match &self.place {
            Place::Folder(folder) => Some(folder.join(file)).filter(|path| path.exists()),
            Place::Hub(repository) => repository.file(file).await?,
        };
        let Some(path) = path else { return Ok(None) };
        let bytes = fs::read(&path).context(format_args!("reading {}", path.display()))?;
        self.digest.update(file.as_bytes());
        self.digest.update(&bytes);
        Ok(Some(bytes))
    }

    /// Null if there is no such file.
    async fn json(&mut self, file: &str) -> Result<Value> {
        let Some(bytes) = self.bytes(file).await? else { return Ok(Value::Null) };
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
            .map_err(|error| Error::config(format!("{}/{file} is not JSON: {error}", self.name)))
    }

    /// Safetensors come first, since an ONNX file beside them is a copy that may be older.
    async fn weights(&mut self, config: &Value) -> Result<Weights> {
        let problem = match Transformer::new(config) {
            Ok(transformer) => match self.bytes(SAFETENSORS).await? {
                Some(file) => return Ok(Weights::Safetensors(file, transformer)),
                None => format!("it has neither {SAFETENSORS} nor {}", ONNX[0]),
            },
            Err(why) => format!("{why}, so it needs an export to {}", ONNX[0]),
        };
        for file in ONNX {
            if let Some(onnx) = self.bytes(file).await? {
                return Ok(Weights::Onnx(onnx));
            }
        }
        Err(Error::config(problem).about(self.name))
    }
}
