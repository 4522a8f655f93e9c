//! Finds a kind by a name that kubectl would take.

use workload_core::kinds::KnownKind;
use workload_core::object::Gvk;
use workload_core::session::Error;

use super::SessionClient;
use super::request::Retries;

impl SessionClient {
    /// The kind that `name` stands for, as in kubectl: its name in any case, its plural or a short
    /// name, with `.GROUP` if need be. Of the core group, only Pod is found.
    ///
    /// # Errors
    ///
    /// [`Error::Setting`] if the cluster serves no such kind, or if the request fails.
    pub async fn find_kind(&self, name: &str) -> Result<Gvk, Error> {
        let (kind, group) = name
            .split_once('.')
            .map_or((name, None), |(kind, group)| (kind, Some(group)));
        let is_named = |it: &str| it.eq_ignore_ascii_case(kind);
        // Which version of any other kind is served is for the cluster to say.
        let known = KnownKind::all().iter().map(KnownKind::resource);
        let mut built_in = known.filter(|it| !it.gvk().group().contains('.') && group.is_none());
        if let Some(found) = built_in.find(|it| is_named(it.gvk().kind()) || is_named(it.plural()))
        {
            return Ok(found.gvk().clone());
        }
        let list = || self.in_time(self.client.list_api_groups_aggregated());
        let served = Retries::default().run(list).await;
        let served = served.map_err(|failure| failure.into_error("list the kinds".to_owned()))?;
        for api in served.items {
            let own = api.metadata.and_then(|it| it.name).unwrap_or_default();
            for version in api
                .versions
                .iter()
                .filter(|_| group.is_none_or(|it| it == own))
            {
                for resource in &version.resources {
                    let found = resource
                        .response_kind
                        .as_ref()
                        .and_then(|it| it.kind.as_ref());
                    let mut names = (resource.resource.iter())
                        .chain(&resource.short_names)
                        .chain(found);
                    if let (Some(found), Some(version)) = (found, &version.version)
                        && names.any(|name| is_named(name))
                    {
                        return Ok(Gvk::new(format!("{own}/{version}"), found));
                    }
                }
            }
        }
        Err(Error::Setting {
            setting: "kind",
            problem: format!("{name:?} is not served by this cluster"),
        })
    }
}
