//! Calling webhooks.

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use serde_json::Value;
use workload_core::admission::{Operation, Phase, Request, Response, Route, Webhook};
use workload_core::object::Gvk;
use workload_core::reconcile::driver::Driver;
use workload_core::reconcile::{ApiError, ApiErrorKind, ReadError};

use super::feed::Feed;
use super::reads::{Authorizer, Identity, Reads};
use crate::simulation::server::Server;
use crate::simulation::{Cause, Object};

/// The webhooks' own process, which starts at the first request.
#[derive(Default)]
pub(in crate::simulation) struct Admission(Option<Process>);

struct Process {
    driver: Driver,
    feeds: Vec<Feed>,
    /// In the order of the webhooks.
    routes: Vec<(Route, Identity)>,
    /// How many changes the caches have seen.
    seen: usize,
}

impl Admission {
    /// Runs one round of webhooks, and notes in `undeclared` a read that one had no permission for.
    pub(in crate::simulation) fn review(
        &mut self,
        server: &Server,
        (webhooks, authorizer): (&[Arc<dyn Webhook>], Option<&Authorizer>),
        (phase, gvk): (Phase, &Gvk),
        old: Option<&Object>,
        new: &mut Value,
        undeclared: &mut Option<Cause>,
    ) -> Result<(), ApiError> {
        if webhooks.is_empty() {
            return Ok(());
        }
        let process = self
            .0
            .get_or_insert_with(|| Process::start(server, webhooks));
        process.catch_up(server);
        let operation = old.map_or(Operation::Create, |_| Operation::Update);
        for (webhook, (route, identity)) in webhooks.iter().zip(&process.routes) {
            if route.phase != phase
                || route.resource.gvk() != gvk
                || !route.operations.contains(&operation)
            {
                continue;
            }
            let request = old.map_or_else(|| Request::create(new), |old| Request::update(old, new));
            let reads = Reads {
                server,
                authorizer,
                identity,
                undeclared: OnceLock::new(),
            };
            let reader = process.driver.reader(&reads);
            let answer = webhook.review(&request, &reader).now_or_never();
            *undeclared = undeclared.take().or(reads.undeclared.into_inner());
            if let Some(Err(error @ ReadError::Undeclared(_))) = &answer {
                *undeclared = Some(Cause::Undeclared(format!("{}: {error}", route.path)));
            }
            let answer = answer.ok_or_else(|| "it waits for something outside the cluster".into());
            answer
                .and_then(|answer| obey(answer.unwrap_or_else(Response::from), new))
                .map_err(|why| {
                    let message = format!("the webhook {} denied the request: {why}", route.path);
                    ApiError::new(ApiErrorKind::Forbidden, message)
                })?;
        }
        Ok(())
    }
}

fn obey(response: Response, object: &mut Value) -> Result<(), String> {
    if !response.is_allowed() {
        let errors: Vec<String> = response.errors.iter().map(ToString::to_string).collect();
        return Err(errors.join("; "));
    }
    let patch: json_patch::Patch =
        serde_json::from_value(response.patch.into()).map_err(|error| error.to_string())?;
    json_patch::patch(object, &patch).map_err(|error| error.to_string())
}

impl Process {
    fn start(server: &Server, webhooks: &[Arc<dyn Webhook>]) -> Self {
        let mut driver = Driver::new();
        let routes = webhooks.iter().map(|webhook| {
            let declaration = webhook.declare();
            driver.add_reads(&declaration);
            (webhook.route(), Identity::of(&declaration))
        });
        let routes = routes.collect();
        let feeds: Vec<Feed> = Feed::all_of(&driver).collect();
        for feed in &feeds {
            feed.list(&driver, server);
        }
        Self {
            driver,
            feeds,
            routes,
            seen: server.history.len(),
        }
    }

    fn catch_up(&mut self, server: &Server) {
        for change in server.history.iter().skip(self.seen) {
            for feed in self.feeds.iter().filter(|feed| feed.carries(change)) {
                feed.deliver(&self.driver, change);
            }
        }
        self.seen = server.history.len();
    }
}
