//! Which failures of a download are worth another try, and when.

use std::time::Duration;

use reqwest::Response;
use reqwest::header::HeaderMap;
use tidemark_ports::{Error, with_causes};

/// The Hub counts requests in windows of this length.
const LONGEST_PAUSE_SECONDS: u64 = 300;

pub(super) enum Fault {
    /// The Hub limits its rate, and a long download may be cut. With the pause that it asks for.
    Passing(Error, Option<Duration>),
    Absent(Error),
    /// The Hub also answers so for a model that does not exist.
    Denied(Error),
    Lasting(Error),
}

impl Fault {
    pub(super) fn into_error(self) -> Error {
        let (Self::Passing(error, _)
        | Self::Absent(error)
        | Self::Denied(error)
        | Self::Lasting(error)) = self;
        error
    }

    pub(super) fn check(response: &Response) -> Result<(), Self> {
        let status = response.status();
        let error = |advice: &str| Error::failed(format!("it answered {status}{advice}"));
        match status.as_u16() {
            200..300 => Ok(()),
            // A token that has expired is refused even for a public model.
            401 => Err(Self::Denied(error("; check HF_TOKEN, which a public model does not need"))),
            403 => Err(Self::Denied(error(""))),
            404 => Err(Self::Absent(error(""))),
            429 => {
                let error = error("; set HF_TOKEN for a higher rate limit");
                Err(Self::Passing(error, pause_asked_for(response.headers())))
            }
            408 | 500.. => Err(Self::Passing(error(""), None)),
            _ => Err(Self::Lasting(error(""))),
        }
    }
}

/// From `RateLimit: "resolvers";r=0;t=55` if no request remains, or else from `Retry-After`.
fn pause_asked_for(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let limit =
        |key: &str| header("ratelimit")?.split(';').find_map(|it| it.trim().strip_prefix(key));
    let reset = limit("t=").filter(|_| limit("r=") == Some("0"));
    let seconds: u64 = reset.or(header("retry-after"))?.parse().ok()?;
    // One more, as the seconds may be rounded down.
    Some(Duration::from_secs(seconds.min(LONGEST_PAUSE_SECONDS) + 1))
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let is_lasting = error.is_connect() || error.is_builder() || error.is_redirect();
        let error = Error::failed(with_causes(&error.without_url()));
        if is_lasting { Self::Lasting(error) } else { Self::Passing(error, None) }
    }
}
