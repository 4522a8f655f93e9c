//! `/healthz`, `/readyz` and `/metrics`.

use std::future::ready;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use crate::operator::Health;
use crate::operator::metrics::Meter;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn routes(health: Health, meter: Meter) -> Router {
    let readiness = move || {
        ready(if health.is_ready() {
            (StatusCode::OK, "ok")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping")
        })
    };
    let metrics = move || {
        ready(match meter.render() {
            Some(Ok(text)) => Ok(([(CONTENT_TYPE, OPEN_METRICS)], text)),
            Some(Err(_)) => Err((
                StatusCode::INTERNAL_SERVER_ERROR,
                "a metric cannot be encoded",
            )),
            None => Err((
                StatusCode::NOT_FOUND,
                "the operator has no registry of metrics",
            )),
        })
    };
    Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}
