//! Fetches a model's files from Hugging Face, into the cache that its own clients use.

mod fault;
mod repository;
mod settings;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Method, Response};
use sha2::{Digest, Sha256};
use tidemark_ports::{Context, Error, Result};

use self::fault::Fault;
pub(crate) use self::repository::Repository;
use self::settings::{cache, is_offline, setting};

const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct HubFile<'a> {
    pub repository: &'a str,
    pub commit: &'a str,
    pub path: &'a str,
    /// The default model's kept embeddings go by its name alone, so its files are pinned.
    pub sha256: Option<&'a str>,
}

impl HubFile<'_> {
    pub(crate) async fn fetch(&self) -> Result<PathBuf> {
        let target = self.cached()?;
        if target.exists() {
            return Ok(target);
        }
        if is_offline() {
            return Err(Error::config(format!(
                "the embedding model's file {} is missing and HF_HUB_OFFLINE is set; \
                 unset it for one run, or copy the file there from {}",
                target.display(),
                self.url()
            )));
        }
        let downloaded = with_retries(|| self.download(&target)).await;
        downloaded.map_err(|fault| self.failure(fault, &target))?;
        Ok(target)
    }

    fn cached(&self) -> Result<PathBuf> {
        Ok(repository_folder(self.repository)?.join("snapshots").join(self.commit).join(self.path))
    }

    fn url(&self) -> String {
        let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let Self { repository, commit, path, .. } = self;
        format!("{}/{repository}/resolve/{commit}/{path}", endpoint.trim_end_matches('/'))
    }

    fn failure(&self, fault: Fault, target: &Path) -> Error {
        Error::failed(format!(
            "downloading the embedding model from {}: {}; set HF_ENDPOINT to use a mirror, or \
             copy the file to {}",
            self.url(),
            fault.into_error(),
            target.display()
        ))
    }

    async fn download(&self, target: &Path) -> Result<(), Fault> {
        let mut response = send(Method::GET, &self.url()).await?;
        let size = response.content_length().unwrap_or(0);
        eprintln!("Downloading {} of {} ({:.1} MB)", self.path, self.repository, size as f64 / 1e6);
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left");
        let progress = ProgressBar::new(size).with_style(style.context("styling progress")?);

        let folder = target.parent().unwrap_or(target);
        fs::create_dir_all(folder).context("making its folder")?;
        // Made as any other file, so that users can share the cache as their umask allows.
        let file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path));
        let mut file = file.context("making a file")?;
        let mut digest = Sha256::new();
        while let Some(bytes) = response.chunk().await? {
            file.write_all(&bytes).context("writing")?;
            digest.update(&bytes);
            progress.inc(bytes.len() as u64);
        }
        progress.finish_and_clear();

        let digest: String = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        if let Some(pinned) = self.sha256.filter(|pinned| *pinned != digest) {
            let problem = format!("its SHA-256 is {digest}, not {pinned}");
            return Err(Error::failed(problem).into());
        }
        file.as_file().sync_all().context("writing")?;
        file.persist(target).context("naming the file")?;
        Ok(())
    }
}

fn repository_folder(name: &str) -> Result<PathBuf> {
    Ok(cache()?.join(format!("models--{}", name.replace('/', "--"))))
}

async fn send(method: Method, url: &str) -> Result<Response, Fault> {
    let seconds = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok());
    let timeout = Duration::from_secs(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
    let client = reqwest::Client::builder().connect_timeout(timeout).read_timeout(timeout);
    let mut request = client.build()?.request(method, url);
    if let Some(token) = setting("HF_TOKEN") {
        request = request.bearer_auth(token.trim());
    }
    let response = request.send().await?;
    Fault::check(&response).map(|()| response)
}

async fn with_retries<T, Call>(call: impl Fn() -> Call) -> Result<T, Fault>
where
    Call: Future<Output = Result<T, Fault>>,
{
    for attempt in 1..ATTEMPTS {
        let pause = match call().await {
            Err(Fault::Passing(_, Some(pause))) => {
                eprintln!(
                    "Waiting {} s for Hugging Face's rate limit, which is higher with HF_TOKEN",
                    pause.as_secs()
                );
                pause
            }
            Err(Fault::Passing(_, None)) => FIRST_PAUSE * (1 << (attempt - 1)),
            outcome => return outcome,
        };
        tokio::time::sleep(pause).await;
    }
    call().await
}

/// What was being done when a fetched file turned out to be unusable.
pub(crate) fn unreadable(path: &Path) -> String {
    format!("loading {} (delete it to download it again)", path.display())
}
