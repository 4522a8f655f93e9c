//! Repeats requests that change nothing. kube repeats only those answered with 429, 503 or 504.

use std::time::Duration;

use http::{Request, Response, StatusCode};
use kube::client::Body;
use tokio::time::sleep;
use tower::BoxError;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// The pauses double, and add up to three seconds.
const RETRIES: u32 = 6;

pub(in crate::operator) fn may_pass(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

/// The first answer that is no passing failure, or else the last.
pub(in crate::operator) async fn until_answered<F>(
    send: impl Fn() -> F,
) -> Result<Response<Body>, BoxError>
where
    F: Future<Output = Result<Response<Body>, BoxError>>,
{
    for retry in 0..RETRIES {
        if let Ok(answer) = send().await
            && !may_pass(answer.status())
        {
            return Ok(answer);
        }
        sleep(FIRST_PAUSE * 2_u32.pow(retry)).await;
    }
    send().await
}

/// A client that repeats every request, for reads and reviews alone.
pub(in crate::operator) fn client(client: &kube::Client) -> kube::Client {
    let inner = client.clone();
    let service = tower::service_fn(move |request: Request<Body>| {
        let inner = inner.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await?;
            let again = || Request::from_parts(head.clone(), body.clone().into());
            until_answered(|| async { Ok(inner.send(again()).await?) }).await
        }
    });
    kube::Client::new(service, client.default_namespace())
}
