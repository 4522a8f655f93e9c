//! Finds at the start what would otherwise show as endless retries.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use workload_core::object::ApiResource;
use workload_core::reconcile::{ApiErrorKind, Declaration};

use super::cluster::ApiServer;
use super::{Operator, OperatorError, schema};

/// Each permission takes one request, and an operator has dozens.
const CONCURRENT_REVIEWS: usize = 8;

/// Returns the kinds whose CRDs have yet to be waited for.
pub(super) async fn check(
    operator: &Operator,
    cluster: &ApiServer,
) -> Result<Vec<ApiResource>, OperatorError> {
    operator.check_settings()?;
    check_version(operator, cluster).await?;
    let awaited = check_kinds(operator, cluster).await?;
    for (resource, fields) in operator
        .declarations()
        .flat_map(Declaration::expected_fields)
    {
        if !awaited.contains(resource) {
            schema::check(cluster, resource, fields).await?;
        }
    }
    check_permissions(operator, cluster).await?;
    Ok(awaited)
}

async fn check_version(operator: &Operator, cluster: &ApiServer) -> Result<(), OperatorError> {
    let limits = operator
        .declarations()
        .filter_map(|declared| Some((declared.oldest_kubernetes()?, declared.name())));
    let Some((needed, name)) = limits.max() else {
        return Ok(());
    };
    let version = cluster.call(cluster.client.apiserver_version()).await?;
    // Managed clusters report minors such as "27+".
    let minor = version.minor.trim_end_matches('+').parse::<u32>();
    if let Err(error) = &minor {
        let found = &version.git_version;
        tracing::warn!(%error, "cannot tell whether {found} is the 1.{needed} or later that {name} needs");
    }
    if version.major == "1" && minor.is_ok_and(|minor| minor < needed) {
        return Err(OperatorError::KubernetesTooOld {
            name: name.to_owned(),
            needed,
            found: version.git_version,
        });
    }
    Ok(())
}

async fn check_kinds(
    operator: &Operator,
    cluster: &ApiServer,
) -> Result<Vec<ApiResource>, OperatorError> {
    let mut missing = Vec::new();
    for (id, stream) in operator.driver.streams() {
        if operator.driver.is_optional(id) || missing.contains(stream.resource()) {
            continue;
        }
        match cluster.endpoint(stream.resource().gvk()).await {
            Ok(_) => {}
            Err(error) if error.kind == ApiErrorKind::KindNotServed => {
                missing.push(stream.resource().clone());
            }
            Err(error) => return Err(error.into()),
        }
    }
    let may_wait = |kind: &_| {
        operator
            .declarations()
            .any(|it| it.awaited().contains(kind))
    };
    let (awaited, missing): (_, Vec<_>) = missing.into_iter().partition(may_wait);
    if missing.is_empty() {
        Ok(awaited)
    } else {
        Err(OperatorError::MissingKinds(missing))
    }
}

async fn check_permissions(operator: &Operator, cluster: &ApiServer) -> Result<(), OperatorError> {
    let watched = operator.namespace.as_deref().unwrap_or_default();
    let mut rules: Vec<_> = (operator.rules().into_iter().map(|rule| (watched, rule))).collect();
    if let Some(election) = &operator.election {
        rules.extend(election.rules().map(|rule| (election.namespace(), rule)));
    }
    let mut reviews = Vec::new();
    for (namespace, rule) in &rules {
        for verb in &rule.verbs {
            let spec = json!({"resourceAttributes": {
                "namespace": namespace,
                "verb": verb.as_str(),
                "group": rule.group,
                "resource": rule.plural,
                "subresource": rule.subresource,
                "name": rule.name,
            }});
            reviews.push(async move {
                let review = cluster.review("SelfSubjectAccessReview", spec).await;
                review.map(|allowed| (!allowed).then(|| format!("{} {rule}", verb.as_str())))
            });
        }
    }
    let refusals = stream::iter(reviews).buffered(CONCURRENT_REVIEWS);
    let refusals: Vec<_> = refusals.try_collect().await?;
    let missing: Vec<_> = refusals.into_iter().flatten().collect();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(OperatorError::MissingPermissions(missing))
    }
}
