//! A model on the Hub, at the commit that its main branch had when it was first fetched.

use std::fs;
use std::path::{Path, PathBuf};

use reqwest::Method;
use tidemark_ports::{Context, Error, Result};

use super::fault::Fault;
use super::settings::is_offline;
use super::{HubFile, repository_folder, send, with_retries};

pub(crate) struct Repository {
    name: String,
    commit: String,
}

impl Repository {
    /// `OWNER/NAME`.
    pub(crate) fn is_name(name: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let is_part = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.bytes().all(is_plain)
        };
        name.split_once('/').is_some_and(|(owner, model)| is_part(owner) && is_part(model))
    }

    pub(crate) async fn open(name: &str) -> Result<Self> {
        let reference = repository_folder(name)?.join("refs/main");
        let known = fs::read_to_string(&reference).map(|text| text.trim().to_owned());
        if let Some(commit) = known.ok().filter(|text| is_commit(text)) {
            return Ok(Self { name: name.to_owned(), commit });
        }
        if is_offline() {
            return Err(Error::config(format!(
                "{name} is not in Hugging Face's cache and HF_HUB_OFFLINE is set; unset it for one run"
            )));
        }
        let url =
            HubFile { repository: name, commit: "main", path: "config.json", sha256: None }.url();
        let commit = with_retries(|| commit_of(&url)).await.map_err(|fault| match fault {
            Fault::Absent(error) | Fault::Denied(error) => Error::config(format!(
                "Hugging Face does not give the model {name:?}: {error}; check its name, and set \
                 HF_TOKEN if it is private"
            )),
            other => Error::failed(format!("asking for {url}: {}", other.into_error())),
        })?;
        write(&reference, &commit)?;
        Ok(Self { name: name.to_owned(), commit })
    }

    /// `None` if the model has no such file or, offline, if the cache has none.
    pub(crate) async fn file(&self, path: &str) -> Result<Option<PathBuf>> {
        let file = HubFile { repository: &self.name, commit: &self.commit, path, sha256: None };
        let target = file.cached()?;
        let absence =
            repository_folder(&self.name)?.join(".no_exist").join(&self.commit).join(path);
        if target.exists() || absence.exists() || is_offline() {
            return Ok(target.exists().then_some(target));
        }
        match with_retries(|| file.download(&target)).await {
            Ok(()) => Ok(Some(target)),
            Err(Fault::Absent(_)) => write(&absence, "").map(|()| None),
            Err(fault) => Err(file.failure(fault, &target)),
        }
    }
}

/// By `HEAD`, as Hugging Face's own clients ask. A mirror may name the commit in no other answer.
async fn commit_of(url: &str) -> Result<String, Fault> {
    let response = send(Method::HEAD, url).await?;
    let commit = response.headers().get("x-repo-commit").and_then(|value| value.to_str().ok());
    let commit = commit.filter(|text| is_commit(text)).map(str::to_owned);
    Ok(commit.ok_or_else(|| Error::failed("its answer names no commit; check HF_ENDPOINT"))?)
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::write(path, text))
        .context(format_args!("writing {}", path.display()))
}
