//! Reading the bodies of requests, within one budget of memory for all of them.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use http::StatusCode;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

/// Room for an old and a new object of 3 MiB each, the most that the API server accepts.
const LARGEST: u32 = 7 << 20;
/// A body of up to this size never waits for others. The limit on connections bounds their sum.
const SMALL: usize = 64 << 10;
/// For all larger bodies, from their arrival until they are answered.
const BUDGET: usize = 32 << 20;
/// How long a body may take to arrive, not counting the wait for its share of the budget.
const READ_TIME: Duration = Duration::from_secs(10);

pub(super) struct Budget(Semaphore);

/// A part of the [`Budget`], until it is dropped.
pub(super) type Share<'a> = Option<SemaphorePermit<'a>>;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the body must be at most {LARGEST} bytes")]
    TooLarge,
    #[error("the body must arrive within {READ_TIME:?}")]
    TooSlow,
    #[error("the body must arrive whole")]
    Broken,
}

impl BodyError {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken => StatusCode::BAD_REQUEST,
        }
    }
}

impl Budget {
    pub(super) fn new() -> Self {
        Self(Semaphore::new(BUDGET))
    }

    /// A large body takes its whole share at once, so that two never wait for each other.
    pub(super) async fn read(&self, body: Body) -> Result<(Vec<u8>, Share<'_>), BodyError> {
        let announced = body.size_hint().exact().unwrap_or(LARGEST.into());
        let size = u32::try_from(announced).ok();
        let size = size.filter(|size| *size <= LARGEST);
        let size = size.ok_or(BodyError::TooLarge)?;

        let (mut bytes, mut share) = (Vec::new(), None);
        let mut deadline = Instant::now() + READ_TIME;
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = timeout_at(deadline, chunks.next())
            .await
            .map_err(|_| BodyError::TooSlow)?
        {
            let chunk = chunk.map_err(|_| BodyError::Broken)?;
            let length = bytes.len() + chunk.len();
            if length > size as usize {
                return Err(BodyError::TooLarge);
            }
            if length > SMALL && share.is_none() {
                let asked = Instant::now();
                // The semaphore is never closed.
                share = self.0.acquire_many(size).await.ok();
                deadline += asked.elapsed();
                bytes.reserve_exact(size as usize - bytes.len());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, share))
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::future::join_all;
    use futures_util::stream;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn unfinished_bodies_hold_up_only_large_ones_and_only_for_a_while() {
        let (budget, started) = (Budget::new(), Instant::now());
        let unfinished = || {
            let start = stream::iter([Ok::<_, Infallible>(vec![b' '; SMALL + 1])]);
            Body::from_stream(start.chain(stream::pending()))
        };
        let read = async |body| {
            let length = budget.read(body).await.map(|(bytes, _)| bytes.len());
            (length, started.elapsed().as_secs())
        };
        let whole = [SMALL, 5 << 20, 8 << 20].map(|size| Body::from(vec![b' '; size]));
        let bodies = (0..4).map(|_| unfinished()).chain(whole);

        let outcomes = join_all(bodies.map(read)).await;
        let (stalled, others) = outcomes.split_at(4);
        assert!(
            stalled
                .iter()
                .all(|it| *it == (Err(BodyError::TooSlow), 10))
        );
        assert_eq!(
            others,
            [
                (Ok(SMALL), 0),
                (Ok(5 << 20), 10),
                (Err(BodyError::TooLarge), 0)
            ]
        );
        assert_eq!(budget.0.available_permits(), BUDGET);
    }
}
