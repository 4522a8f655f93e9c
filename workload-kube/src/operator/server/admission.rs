//! Answers `AdmissionReview`s.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use futures_util::FutureExt;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use serde::Deserialize;
use tokio::time::{Instant, timeout};
use tracing::Instrument;
use workload_core::admission::{FieldError, Request, Response, Webhook};

use super::body::{Budget, Share};
use crate::operator::hook::Hook;
use crate::operator::metrics::Measurement;
use crate::operator::shared::Shared;

/// The longest that an API server can be told to wait for a webhook.
const TIME_LIMIT: Duration = Duration::from_secs(30);

struct Admission {
    shared: Arc<Shared>,
    webhooks: HashMap<String, Box<dyn Webhook>>,
    budget: Budget,
    is_draining: Arc<AtomicBool>,
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

/// Paths are looked up as text: a router would read some of them as patterns.
pub(super) fn routes(
    shared: Arc<Shared>,
    hooks: Vec<Hook>,
    is_draining: Arc<AtomicBool>,
) -> Router {
    let webhooks = (hooks.into_iter())
        .map(|hook| (hook.route.path, hook.webhook))
        .collect();
    let admission = Arc::new(Admission {
        shared,
        webhooks,
        budget: Budget::new(),
        is_draining,
    });
    Router::new().fallback(handle).with_state(admission)
}

async fn handle(
    State(admission): State<Arc<Admission>>,
    request: http::Request<Body>,
) -> http::Response<Body> {
    let Some((path, webhook)) = admission.webhooks.get_key_value(request.uri().path()) else {
        return (StatusCode::NOT_FOUND, "no webhook has this path").into_response();
    };
    let started = Instant::now();
    let answer = answer(&admission, &**webhook, request)
        .instrument(tracing::debug_span!("admission", webhook = path));
    let mut response = match timeout(TIME_LIMIT, answer).await {
        Ok(Ok(review)) => ([(CONTENT_TYPE, "application/json")], review).into_response(),
        Ok(Err(refusal)) => refusal.into_response(),
        Err(_) => StatusCode::GATEWAY_TIMEOUT.into_response(),
    };
    if admission.is_draining.load(Ordering::Relaxed) {
        // The API server's next connection goes to another replica.
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(CONNECTION, close);
    }
    let measurement = Measurement::Review(response.status().as_u16(), started.elapsed());
    admission.shared.meter.record(path, measurement);
    response
}

async fn answer(
    Admission { shared, budget, .. }: &Admission,
    webhook: &dyn Webhook,
    request: http::Request<Body>,
) -> Result<String, (StatusCode, String)> {
    let (request, _share) = read(request, budget).await?;
    let reader = shared.driver.reader(&shared.cluster);
    let review = AssertUnwindSafe(webhook.review(&request, &reader)).catch_unwind();
    let reviewed = review.await.unwrap_or_else(|_| {
        tracing::error!(request.namespace, request.name, "the webhook panicked");
        Ok(Response::validated([FieldError::internal(
            "",
            "the webhook panicked",
        )]))
    });
    let response = reviewed.unwrap_or_else(Response::from);
    Ok(response.into_review(&request.uid).to_string())
}

async fn read(
    request: http::Request<Body>,
    budget: &Budget,
) -> Result<(Request, Share<'_>), (StatusCode, String)> {
    if request.method() != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "use POST".to_owned()));
    }
    let read = budget.read(request.into_body()).await;
    let (bytes, share) = read.map_err(|error| (error.status(), error.to_string()))?;
    match serde_json::from_slice(&bytes) {
        Ok(Review { request }) => Ok((request, share)),
        Err(error) => Err((
            StatusCode::BAD_REQUEST,
            format!("not an AdmissionReview: {error}"),
        )),
    }
}
