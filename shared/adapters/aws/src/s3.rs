//! The object store and the document store, on S3.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::put_object::PutObjectError;
use aws_sdk_s3::operation::put_object::builders::PutObjectFluentBuilder;
use aws_sdk_s3::types::{Delete, Error as KeyError, ObjectIdentifier};
use aws_sdk_s3::{Client, config};
use bytes::Bytes;
use jiff::Timestamp;
use tidemark_ports::{
    Content, Context, DocumentStore, Error, File, Listed, Object, ObjectStore, Result, with_causes,
};
use tidemark_rest_catalog::StorageAccess;

use crate::error::{failure, marked};
use crate::sdk::{ATTEMPT_TIMEOUT, ATTEMPTS};
use crate::service_time::ServiceClock;

const MAX_KEYS_PER_DELETE: usize = 1000;
const MAX_KEYS_PER_PAGE: usize = 1000;
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 128 * 1024;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Location<'a> {
    pub bucket: &'a str,
    pub key: &'a str,
}

impl<'a> Location<'a> {
    /// Hadoop's engines write `s3a://` and `s3n://` into manifests.
    pub(crate) fn parse(url: &'a str) -> Result<Self> {
        let path = match url.split_once("://") {
            Some(("s3" | "s3a" | "s3n", path)) => path,
            _ => "",
        };
        match path.split_once('/').unwrap_or((path, "")) {
            ("", _) => Err(Error::config(format!("{url:?} is not an s3://BUCKET/… URL"))),
            (bucket, key) => Ok(Self { bucket, key }),
        }
    }
}

pub struct S3Store {
    pub(crate) client: Client,
}

impl S3Store {
    pub fn new(sdk: &SdkConfig) -> Self {
        Self { client: Client::from_conf(client_config(sdk).build()) }
    }

    /// Whether the bucket of this URL keeps, or has kept, the objects that are deleted from it.
    pub async fn keeps_versions(&self, url: &str) -> Result<bool> {
        let Location { bucket, .. } = Location::parse(url)?;
        let reply = self.client.get_bucket_versioning().bucket(bucket).send().await;
        let doing = format!("asking whether {bucket} keeps versions");
        Ok(reply.map_err(|error| failure(doing, &error))?.status.is_some())
    }

    /// Its replies set `clock`.
    pub(crate) fn setting(sdk: &SdkConfig, clock: ServiceClock) -> Self {
        Self { client: Client::from_conf(client_config(sdk).interceptor(clock).build()) }
    }

    /// As a catalog says to reach a table's files.
    pub(crate) fn with_access(sdk: &SdkConfig, access: &StorageAccess) -> Self {
        let mut config = client_config(sdk);
        if let Some(credentials) = access.credentials.clone() {
            config = config.credentials_provider(credentials);
            config = config.identity_cache(config::IdentityCache::no_cache());
        }
        if let Some(endpoint) = &access.endpoint {
            config = config.endpoint_url(endpoint).force_path_style(true);
        }
        if let Some(path_style) = access.path_style {
            config = config.force_path_style(path_style);
        }
        // A laptop may have no region, and a server other than AWS seldom minds which it is.
        let region = access.region.clone().map(config::Region::new).or(sdk.region().cloned());
        let config = config.region(region.unwrap_or(config::Region::new("us-east-1")));
        Self { client: Client::from_conf(config.build()) }
    }

    /// With its ETag. A body of more than `max_bytes` is not read.
    async fn download(
        &self,
        url: &str,
        range: Option<String>,
        max_bytes: u64,
    ) -> Result<Option<(File, Option<String>)>> {
        let Location { bucket, key } = Location::parse(url)?;
        let request = self.client.get_object().bucket(bucket).key(key).set_range(range);
        let doing = || format!("reading {url}");
        let mut attempt = 1;
        loop {
            let reply = match request.clone().send().await {
                Ok(reply) => reply,
                Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
                Err(error) if error.code() == Some("InvalidObjectState") => {
                    let (metadata, content) = (Default::default(), Content::Archived);
                    let file = File { size: 0, modified_at: None, metadata, content };
                    return Ok(Some((file, None)));
                }
                Err(error) => return Err(failure(doing(), &error)),
            };
            let size = reply.content_length.unwrap_or_default().unsigned_abs();
            let modified_at =
                reply.last_modified.and_then(|time| Timestamp::from_second(time.secs()).ok());
            let metadata = reply.metadata.into_iter().flatten().collect();
            let file =
                |content| Ok(Some((File { size, modified_at, metadata, content }, reply.e_tag)));
            if size > max_bytes {
                return file(Content::TooLarge);
            }
            // The SDK's own retries end with the headers.
            match reply.body.collect().await {
                Ok(body) => return file(Content::Whole(body.into_bytes())),
                Err(_) if attempt < ATTEMPTS => attempt += 1,
                Err(error) => return Err(with_causes(&error)).context(doing()),
            }
        }
    }

    async fn object(&self, url: &str, range: Option<String>) -> Result<Option<Object>> {
        let Some((file, e_tag)) = self.download(url, range, u64::MAX).await? else {
            return Ok(None);
        };
        match (file.content, e_tag) {
            (Content::Whole(bytes), Some(version)) => Ok(Some(Object { bytes, version })),
            (Content::Archived, _) => Err(Error::failed(format!(
                "{url} is archived; restore it, and keep lifecycle rules off the lake"
            ))),
            _ => Err(Error::failed(format!("reading {url}: the reply has no ETag"))),
        }
    }

    fn put_request(&self, url: &str) -> Result<PutObjectFluentBuilder> {
        let Location { bucket, key } = Location::parse(url)?;
        Ok(self.client.put_object().bucket(bucket).key(key))
    }

    /// S3 answers 200 even if it deleted nothing, so the SDK tries no key again.
    async fn delete_keys(&self, bucket: &str, keys: &[&str]) -> Result<()> {
        let doing = format!("deleting from s3://{bucket}");
        let is_passing = |error: &KeyError| {
            matches!(error.code(), Some("InternalError" | "ServiceUnavailable" | "SlowDown"))
        };
        let mut refused = self.try_delete(bucket, keys, &doing).await?;
        for attempt in 1..ATTEMPTS {
            if refused.is_empty() || !refused.iter().all(is_passing) {
                break;
            }
            tokio::time::sleep(RETRY_PAUSE * (1 << attempt)).await;
            let left: Vec<&str> = refused.iter().filter_map(KeyError::key).collect();
            refused = self.try_delete(bucket, &left, &doing).await?;
        }
        let Some(first) = refused.first() else { return Ok(()) };
        let error = Error::failed(format!(
            "{doing}: {} of {} objects remain, among them {}: {}: {}",
            refused.len(),
            keys.len(),
            first.key().unwrap_or_default(),
            first.code().unwrap_or_default(),
            first.message().unwrap_or_default(),
        ));
        Err(marked(error, first.code()))
    }

    async fn try_delete(&self, bucket: &str, keys: &[&str], doing: &str) -> Result<Vec<KeyError>> {
        let objects = keys.iter().map(|&key| ObjectIdentifier::builder().key(key).build());
        let objects = objects.collect::<Result<_, _>>().context(doing)?;
        let delete = Delete::builder().set_objects(Some(objects)).quiet(true);
        let request = self.client.delete_objects().bucket(bucket);
        let reply = request.delete(delete.build().context(doing)?).send().await;
        let errors = reply.map_err(|error| failure(doing, &error))?.errors.into_iter().flatten();
        Ok(errors.filter(|error| error.code() != Some("NoSuchKey")).collect())
    }
}

fn client_config(sdk: &SdkConfig) -> config::Builder {
    // A server other than AWS seldom has a host name for each bucket.
    let has_own_endpoint =
        sdk.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
    config::Builder::from(sdk).force_path_style(has_own_endpoint)
}

/// An attempt's timeout includes the upload, so it grows with the object.
async fn upload(
    request: PutObjectFluentBuilder,
    bytes: Bytes,
) -> Result<(), Box<SdkError<PutObjectError>>> {
    let transfer = Duration::from_secs(bytes.len() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT + transfer);
    let config = config::Builder::default().timeout_config(timeouts.build());
    request.body(bytes.into()).customize().config_override(config).send().await?;
    Ok(())
}

#[async_trait]
impl ObjectStore for S3Store {
    async fn get(&self, url: &str) -> Result<Option<Object>> {
        self.object(url, None).await
    }

    async fn get_range(&self, url: &str, range: Range<u64>) -> Result<Bytes> {
        // HTTP cannot name an empty range, and S3 answers an invalid one with the whole object.
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let header = format!("bytes={}-{}", range.start, range.end - 1);
        match self.object(url, Some(header)).await? {
            Some(Object { bytes, .. }) if bytes.len() as u64 == range.end - range.start => {
                Ok(bytes)
            }
            Some(_) => Err(Error::failed(format!("{url} ends before byte {}", range.end))),
            None => Err(Error::failed(format!("{url} does not exist"))),
        }
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        let outcome = upload(self.put_request(url)?, bytes).await;
        outcome.map_err(|error| failure(format!("writing {url}"), &*error))
    }

    async fn put_if(&self, url: &str, bytes: Bytes, version: Option<&str>) -> Result<bool> {
        let mut attempt = 1;
        loop {
            let request = match version {
                Some(version) => self.put_request(url)?.if_match(version),
                None => self.put_request(url)?.if_none_match("*"),
            };
            let Err(error) = upload(request, bytes.clone()).await else { return Ok(true) };
            match error.code() {
                Some("PreconditionFailed" | "NoSuchKey") => return Ok(false),
                // Another write was under way. It may yet fail, so this settles nothing.
                Some("ConditionalRequestConflict") if attempt < ATTEMPTS => {
                    tokio::time::sleep(RETRY_PAUSE * attempt).await;
                    attempt += 1;
                }
                _ => return Err(failure(format!("writing {url}"), &*error)),
            }
        }
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<String>> {
        let Location { bucket, key: prefix } = Location::parse(folder)?;
        let request = self.client.list_objects_v2().bucket(bucket).prefix(prefix).delimiter("/");
        let request = request.set_start_after(after.map(|name| format!("{prefix}{name}")));
        let mut pages = request.into_paginator().send();
        let mut names = Vec::new();
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| failure(format!("listing {folder}"), &error))?;
            let objects = page.contents().iter().filter_map(|object| object.key());
            let folders = page.common_prefixes().iter().filter_map(|folder| folder.prefix());
            let found = objects.chain(folders).filter_map(|key| key.strip_prefix(prefix));
            // This drops the folder's own marker, and a folder `after` that S3 may list again.
            names.extend(found.filter(|&name| name > after.unwrap_or("")).map(str::to_owned));
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    async fn walk(&self, folder: &str, after: Option<&str>, limit: usize) -> Result<Vec<Listed>> {
        let Location { bucket, key: prefix } = Location::parse(folder)?;
        let doing = format!("listing {folder}");
        let request = self.client.list_objects_v2().bucket(bucket).prefix(prefix);
        let request = request.set_start_after(after.map(|path| format!("{prefix}{path}")));
        let page_size = limit.min(MAX_KEYS_PER_PAGE) as i32;
        let mut pages = request.into_paginator().page_size(page_size).send();
        let mut found = Vec::new();
        while found.len() < limit
            && let Some(page) = pages.next().await
        {
            for object in page.map_err(|error| failure(&doing, &error))?.contents() {
                let path = object.key().and_then(|key| key.strip_prefix(prefix));
                // Consoles mark a folder with an empty object.
                let Some(path) = path.filter(|path| !path.is_empty() && !path.ends_with('/'))
                else {
                    continue;
                };
                let time = object.last_modified().ok_or("an object has no time").context(&doing)?;
                found.push(Listed {
                    path: path.to_owned(),
                    bytes: object.size().unwrap_or_default().cast_unsigned(),
                    modified: Timestamp::from_nanosecond(time.as_nanos()).context(&doing)?,
                });
            }
        }
        found.truncate(limit);
        Ok(found)
    }

    async fn delete(&self, urls: &[String]) -> Result<()> {
        let mut keys_by_bucket = BTreeMap::<_, Vec<_>>::new();
        for url in urls {
            let Location { bucket, key } = Location::parse(url)?;
            keys_by_bucket.entry(bucket).or_default().push(key);
        }
        for (bucket, keys) in keys_by_bucket {
            for batch in keys.chunks(MAX_KEYS_PER_DELETE) {
                self.delete_keys(bucket, batch).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl DocumentStore for S3Store {
    async fn files_under(&self, folder: &str) -> Result<Vec<String>> {
        let objects = self.walk(folder, None, usize::MAX).await?;
        Ok(objects.into_iter().map(|object| format!("{folder}{}", object.path)).collect())
    }

    async fn read(&self, name: &str, max_bytes: u64) -> Result<Option<File>> {
        if Location::parse(name)?.key.is_empty() {
            return Ok(None);
        }
        Ok(self.download(name, None, max_bytes).await?.map(|(file, _)| file))
    }
}
