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
    let alive = health.clone();
    let liveness = move || {
        ready(if alive.is_alive() {
            (StatusCode::OK, "ok")
        } else {
            (StatusCode::INTERNAL_SERVER_ERROR, "a task has died")
        })
    };
    let readiness = move || {
        ready(if health.is_ready() {
            (StatusCode::OK, "ok")
        } else {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "starting, stopping or stale",
            )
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
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}
