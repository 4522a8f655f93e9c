//! One decision in the making: a status that is edited, and the plan that stores it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_core::object::{Condition, merge_patch};
use workload_core::reconcile::{Event, Plan, Write};

use super::snapshot::Snapshot;
use crate::cluster::after;
use crate::v1beta2::settings::Settings;
use crate::v1beta2::{AppWrapperStatus, ConditionType, Config, Phase};

pub(super) struct Progress<'a> {
    pub(super) config: &'a Config,
    pub(super) seen: &'a Snapshot,
    pub(super) settings: Settings,
    pub(super) now: Timestamp,
    pub(super) status: AppWrapperStatus,
    /// The status once the plan so far has been carried out, if the plan changes it.
    saved: Option<AppWrapperStatus>,
    /// Events about the edits that are not yet saved.
    events: Vec<Event>,
    plan: Plan,
}

/// Whether a failure may be followed by another attempt.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Retry {
    Never,
    /// Yes, and it counts towards the limit.
    Counted,
    /// Yes, and it was not the wrapper's fault.
    Free,
}

impl<'a> Progress<'a> {
    pub(super) fn new(config: &'a Config, seen: &'a Snapshot, now: Timestamp) -> Self {
        Self {
            config,
            seen,
            settings: Settings::new(&config.tolerance, &seen.wrapper.metadata),
            now,
            status: seen.wrapper.status.clone(),
            saved: None,
            events: Vec::new(),
            plan: Plan::new(),
        }
    }

    pub(super) fn set(&mut self, type_: ConditionType, holds: bool, reason: &str, message: &str) {
        let condition = Condition::new(type_.as_str(), holds, reason, message);
        self.status.conditions.set(condition, self.now);
    }

    /// Sets a condition to False if it is True.
    pub(super) fn clear(&mut self, type_: ConditionType, reason: &str) {
        if self.status.is(type_) {
            self.set(type_, false, reason, "");
        }
    }

    /// When a condition last changed.
    pub(super) fn since(&self, type_: ConditionType) -> Timestamp {
        let condition = self.status.condition(type_);
        condition
            .and_then(Condition::since)
            .unwrap_or(Timestamp::UNIX_EPOCH)
    }

    /// Whether `period` has passed since `start`. If not, the wrapper is woken when it has.
    pub(super) fn has_passed(&mut self, period: Duration, start: Timestamp) -> bool {
        let end = after(start, period);
        if self.now < end {
            self.wake_at(end);
        }
        end <= self.now
    }

    pub(super) fn wake_at(&mut self, time: Timestamp) {
        self.plan = std::mem::take(&mut self.plan).waking_at(time);
    }

    /// Keeps a step that cannot be undone from being taken on a stale cache.
    pub(super) fn confirm_live(&mut self) {
        self.plan = std::mem::take(&mut self.plan).confirming_live();
    }

    pub(super) fn warn(&mut self, reason: &str, message: &str) {
        self.events
            .push(Event::warning(self.seen.wrapper.pinned(), reason, message));
    }

    pub(super) fn announce(&mut self, reason: &str, message: String) {
        self.events
            .push(Event::normal(self.seen.wrapper.pinned(), reason, message));
    }

    /// Ends this attempt, and starts another if that is allowed.
    pub(super) fn fail(&mut self, retry: Retry, reason: &str, message: &str) {
        self.set(ConditionType::Unhealthy, true, reason, message);
        self.warn(reason, message);
        // Alerts that were written for Go's controller look for this one.
        self.announce(
            ConditionType::Unhealthy.as_str(),
            format!("{reason}: {message}"),
        );
        if retry != Retry::Never
            && self.status.resetting_count < self.settings.tolerance.retry_limit
        {
            self.status.resetting_count += i32::from(retry == Retry::Counted);
            self.status.phase = Phase::Resetting;
        } else {
            self.status.phase = Phase::Failed;
        }
    }

    /// Stores the status as it is now, and then carries out `next`.
    pub(super) fn then(&mut self, next: Plan) {
        let wrapper = &self.seen.wrapper;
        let saved = self.saved.as_ref().unwrap_or(&wrapper.status);
        if *saved != self.status {
            let patch = merge_patch(&json!(saved), &json!(self.status));
            self.plan
                .extend(patch.map(|patch| Write::patch_status(wrapper.pinned(), patch)));
            self.saved = Some(self.status.clone());
        }
        self.plan.extend(self.events.drain(..));
        self.plan = std::mem::take(&mut self.plan).and(next);
    }

    pub(super) fn finish(mut self) -> Plan {
        self.then(Plan::new());
        self.plan
    }
}
