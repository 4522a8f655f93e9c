//! A client whose way to the real API server a test can watch and disturb.

use std::sync::{Arc, Mutex};

use kube::client::Body;
use serde_json::json;
use workload_kube::SessionClient;

/// What becomes of one request.
pub(crate) enum Fate {
    Passes,
    /// It is answered with a 500, and never arrives.
    Refused,
    /// It takes effect, and is then answered with a 500.
    AnswerLost,
}

/// `fate` gets each request as `METHOD /path?query`.
pub(crate) fn through(
    real: kube::Client,
    fate: impl FnMut(&str) -> Fate + Send + 'static,
) -> SessionClient {
    let fate = Arc::new(Mutex::new(fate));
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let fate = fate.lock().unwrap()(&format!("{} {}", request.method(), request.uri()));
        let real = real.clone();
        async move {
            match fate {
                Fate::Passes => return real.send(request).await,
                Fate::AnswerLost => drop(real.send(request).await?),
                Fate::Refused => {}
            }
            let status =
                json!({"kind": "Status", "status": "Failure", "code": 500, "message": "no"});
            let body = Body::from(status.to_string().into_bytes());
            Ok(http::Response::builder().status(500).body(body).unwrap())
        }
    });
    SessionClient::new(kube::Client::new(service, "default"))
}
