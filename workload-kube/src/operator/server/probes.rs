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
        let page = meter.render().ok_or(StatusCode::NOT_FOUND);
        ready(page.map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text)))
    };
    Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}
