//! Defaulting and validation of AppWrappers at admission.

use workload_core::admission::{FieldError, Operation, Phase, Request, Response, Route, Webhook};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::object::{Gvk, Lossless, MetaExt};
use workload_core::reconcile::{Declaration, ReadError, Reader, async_trait};

use super::pod_sets::component_field;
use super::pod_template::without_nulls;
use super::validation::update_errors;
use super::{AppWrapper, Component, Config, keys};
use crate::access;

/// Starting and stopping a wrapper change nothing that the defaulting webhook has written.
const HAS_NEW_COMPONENTS: &str = "request.operation == 'CREATE' || \
    object.spec.components.map(c, c.template) != oldObject.spec.components.map(c, c.template) || \
    object.spec.components.filter(c, has(c.podSets)).map(c, c.podSets) != \
    oldObject.spec.components.filter(c, has(c.podSets)).map(c, c.podSets)";

/// One of the two admission webhooks of AppWrappers.
///
/// The operator creates wrapped objects with its own permissions. Without the validating webhook,
/// whoever may create a wrapper may create, in that namespace, all that the operator may.
#[derive(Debug)]
pub struct AppWrapperWebhook {
    phase: Phase,
    config: Config,
}

impl AppWrapperWebhook {
    /// Labels a new wrapper with its creator, and with the [default queue](Config::default_queue)
    /// if it names none, and removes its `podSetInfos`. It declares the pod sets that Kueue would
    /// count otherwise, writes out the template of a RayJob's submitter, and keeps both when the
    /// original manifest is applied again.
    pub fn defaulting(config: Config) -> Self {
        Self {
            phase: Phase::Mutating,
            config,
        }
    }

    /// Refuses a new wrapper that is [invalid](AppWrapper::validate) or holds an object that its
    /// creator may not create, and changes to what a wrapper holds.
    pub fn validating(config: Config) -> Self {
        Self {
            phase: Phase::Validating,
            config,
        }
    }

    fn default(&self, request: &Request) -> Result<Response, ReadError> {
        let original: Lossless<AppWrapper> = request.object()?;
        let mut wrapper = AppWrapper::clone(&original);
        match request.old_object::<AppWrapper>()? {
            None => self.default_new(&mut wrapper, request),
            Some(old) => keep_completions(&mut wrapper, &old),
        }
        let malformed = |error: serde_json::Error| ReadError::Malformed(error.to_string());
        Ok(Response::mutated(
            &original.to_json().map_err(malformed)?,
            &original.edited_json(&wrapper).map_err(malformed)?,
        ))
    }

    fn default_new(&self, wrapper: &mut AppWrapper, request: &Request) {
        let labels = wrapper.metadata.labels.get_or_insert_default();
        let user = &request.user_info;
        for (key, value) in [
            (keys::USER_LABEL, &user.username),
            (keys::USER_ID_LABEL, &user.uid),
        ] {
            labels.insert(
                key.to_owned(),
                label_value(value.as_deref().unwrap_or_default()),
            );
        }
        if let Some(queue) = &self.config.default_queue
            && !labels.contains_key(QUEUE_NAME)
        {
            labels.insert(QUEUE_NAME.to_owned(), queue.clone());
            // Kueue's webhook may have run already. It alone knows whether an owner is queued instead.
            wrapper.spec.suspend |= wrapper.metadata.controller().is_none();
        }
        for component in &mut wrapper.spec.components {
            // A copy of a wrapper that has run has those of another admission.
            component.pod_set_infos.clear();
            // The validating webhook reports what is malformed.
            if let Ok(completed) = completed(component) {
                *component = completed;
            }
        }
    }

    async fn validate(
        &self,
        request: &Request,
        cluster: &Reader<'_>,
    ) -> Result<Response, ReadError> {
        let mut wrapper: AppWrapper = request.object()?;
        if let Some(old) = request.old_object::<AppWrapper>()? {
            let response = Response::validated(update_errors(&old, &wrapper));
            if old.metadata.annotations == wrapper.metadata.annotations {
                return Ok(response);
            }
            return Ok(response.with_warnings(wrapper.warnings(&self.config.tolerance)));
        }

        wrapper.metadata.namespace = Some(request.namespace.clone());
        let mut errors = wrapper
            .validate()
            .err()
            .map(|e| e.errors)
            .unwrap_or_default();
        let mut permitted = Vec::new();
        for (position, component) in wrapper.spec.components.iter().enumerate() {
            let field = component_field(position, "template");
            // One without a kind has been reported above.
            let Some(gvk) = Gvk::of_json(&component.template) else {
                continue;
            };
            match self.config.kinds.objection(&gvk) {
                Some(objection) => errors.push(FieldError::forbidden(field, objection)),
                None => permitted.push((field, gvk)),
            }
        }
        let warnings = wrapper.warnings(&self.config.tolerance);
        drop(wrapper);
        if self.config.reviews_access {
            errors.extend(access::review(request, permitted, cluster).await);
        }
        Ok(Response::validated(errors).with_warnings(warnings))
    }
}

#[async_trait]
impl Webhook for AppWrapperWebhook {
    fn route(&self) -> Route {
        match self.phase {
            Phase::Mutating => {
                Route::mutating(AppWrapper::RESOURCE, [Operation::Create, Operation::Update])
                    .only_if(HAS_NEW_COMPONENTS)
            }
            Phase::Validating => {
                Route::validating(AppWrapper::RESOURCE, [Operation::Create, Operation::Update])
            }
        }
    }

    fn declare(&self) -> Declaration {
        let declaration = Declaration::new(self.route().path);
        if self.phase == Phase::Validating && self.config.reviews_access {
            declaration.permit(access::permission())
        } else {
            declaration
        }
    }

    async fn review(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        if let Err(error) = request.check_size() {
            return Ok(Response::validated([error]));
        }
        match self.phase {
            Phase::Mutating => self.default(request),
            Phase::Validating => self.validate(request, cluster).await,
        }
    }
}

/// The component as Kueue has to see it from the start. The status would come too late: Kueue can
/// admit a Workload for the counts that it had a moment before.
fn completed(component: &Component) -> Result<Component, FieldError> {
    let mut completed = component.clone();
    completed.template = component.completed_template()?.into_owned();
    if component.is_miscounted_by_go()? {
        completed.pod_sets = component.effective_pod_sets()?;
    }
    Ok(completed)
}

/// Restores what an update leaves out only because the manifest never had it.
fn keep_completions(wrapper: &mut AppWrapper, old: &AppWrapper) {
    for (component, old) in wrapper.spec.components.iter_mut().zip(&old.spec.components) {
        let Ok(completed) = completed(component) else {
            continue;
        };
        if without_nulls(&completed.template) == without_nulls(&old.template) {
            component.template = completed.template;
        }
        if completed.pod_sets == old.pod_sets {
            component.pod_sets = completed.pod_sets;
        }
    }
}

/// As much of `text` as a label can hold.
fn label_value(text: &str) -> String {
    const PUNCTUATION: [char; 3] = ['-', '_', '.'];
    let (start, _) = text.split_at(text.floor_char_boundary(63));
    let allowed = |c: char| c.is_ascii_alphanumeric() || PUNCTUATION.contains(&c);
    start
        .replace(|c| !allowed(c), "_")
        .trim_matches(PUNCTUATION)
        .to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use workload_core::names::NameRule;

    use super::label_value;

    #[test]
    fn a_user_id_with_colons_becomes_a_label_value() {
        assert_eq!(label_value("idp:1234:abc"), "idp_1234_abc");
        assert_eq!(label_value(":zoë@example.com:"), "zo__example.com");
        assert_eq!(label_value(&format!("{}é", "a".repeat(62))), "a".repeat(62));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_becomes_a_label_value(text in "[a-zA-Z0-9:@/ ._é€-]{0,90}") {
            prop_assert!(NameRule::LabelValue.accepts(&label_value(&text)));
        }
    }
}
