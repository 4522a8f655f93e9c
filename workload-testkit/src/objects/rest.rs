use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use futures_util::AsyncBufRead;
use http::{
    HeaderName, Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use serde_json::Value;
use url::Url;

use super::{items_at, text_at};
use crate::{Error, Result, User, control_plane::connect, host::lock, poll::PATIENCE};

/// JSON over HTTP, and the URLs of kinds.
#[derive(Clone)]
pub(crate) struct Rest {
    pub(super) client: kube::Client,
    resources: Arc<Mutex<HashMap<(String, String), Resource>>>,
}

#[derive(Clone)]
struct Resource {
    plural: String,
    namespaced: bool,
}

/// A path and query in which every part stays one part, whatever it holds.
pub(crate) struct Location(Url);

impl Rest {
    pub(crate) fn new(user: &User) -> Result<Self> {
        user.client().map(Self::over)
    }

    /// For etcd and health endpoints.
    pub(crate) fn plain(address: SocketAddr) -> Result<Self> {
        let url = format!("http://{address}").parse();
        let mut config = kube::Config::new(url.map_err(|e| Error::invalid(address, e))?);
        config.root_cert = Some(Vec::new());
        config.default_retry = false;
        config.read_timeout = Some(PATIENCE);
        connect(config).map(Self::over)
    }

    pub(crate) fn over(client: kube::Client) -> Self {
        Self {
            client,
            resources: Arc::default(),
        }
    }

    pub(crate) async fn probe(&self, path: &str) -> Result<()> {
        self.text(Method::GET, path, (ACCEPT, "*/*"), None)
            .await
            .map(drop)
    }

    pub(crate) async fn get_as(&self, path: &str, accept: &str) -> Result<Value> {
        parse(
            path,
            &self.text(Method::GET, path, (ACCEPT, accept), None).await?,
        )
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        self.send_as(method, path, "application/json", body).await
    }

    pub(crate) async fn send_as(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        parse(
            path,
            &self
                .text(method, path, (CONTENT_TYPE, content_type), body)
                .await?,
        )
    }

    /// Posts `body`, and gives the answer as it arrives.
    pub(crate) async fn stream(
        &self,
        path: &str,
        body: &Value,
    ) -> Result<impl AsyncBufRead + use<>> {
        let request = Request::post(path).body(body.to_string().into_bytes());
        let request = request.map_err(|e| Error::invalid(path, e))?;
        let answer = Box::pin(self.client.request_stream(request)).await;
        answer.map_err(|source| Error::Request {
            request: format!("POST {path}"),
            source: source.into(),
        })
    }

    async fn text(
        &self,
        method: Method,
        path: &str,
        (header, media_type): (HeaderName, &str),
        body: Option<&Value>,
    ) -> Result<String> {
        let request = Request::builder()
            .method(&method)
            .uri(path)
            .header(header, media_type)
            .body(body.map(Value::to_string).unwrap_or_default().into_bytes())
            .map_err(|e| Error::invalid(path, e))?;
        let answer = Box::pin(self.client.request_text(request)).await;
        answer.map_err(|source| Error::Request {
            request: format!("{method} {path}"),
            source: source.into(),
        })
    }

    /// Where the objects of a kind are. A cluster-scoped kind ignores `namespace`.
    pub(crate) async fn collection(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> Result<Location> {
        let resource = self.resource(api_version, kind).await?;
        let mut location = Location::of_group(api_version)?;
        if resource.namespaced {
            location = location.join("namespaces")?.join(namespace)?;
        }
        location.join(&resource.plural)
    }

    async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource> {
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(known) = lock(&self.resources).get(&key) {
            return Ok(known.clone());
        }
        let path = Location::of_group(api_version)?.path();
        let listing = absent_if_not_found(self.send(Method::GET, &path, None).await)?;
        let resource = items_at(&listing.unwrap_or_default(), "/resources")
            .iter()
            .filter(|entry| entry["kind"] == kind)
            .find_map(|entry| {
                let plural = text_at(entry, "/name").ok().filter(|n| !n.contains('/'))?;
                Some(Resource {
                    plural: plural.to_owned(),
                    namespaced: entry["namespaced"] == true,
                })
            })
            .ok_or_else(|| Error::UnknownKind {
                api_version: api_version.to_owned(),
                kind: kind.to_owned(),
            })?;
        lock(&self.resources).insert(key, resource.clone());
        Ok(resource)
    }
}

impl Location {
    fn of_group(api_version: &str) -> Result<Self> {
        let root = Url::parse("http://localhost").map_err(|e| Error::invalid("the root URL", e))?;
        match api_version.split_once('/') {
            Some((group, version)) => Self(root).join("apis")?.join(group)?.join(version),
            None => Self(root).join("api")?.join(api_version),
        }
    }

    pub(crate) fn join(mut self, name: &str) -> Result<Self> {
        // These would address something else even when escaped, and no object is named so.
        if matches!(name, "" | "." | "..") || name.contains(['/', '\t', '\n', '\r']) {
            return Err(Error::invalid(
                format!("the name {name:?}"),
                "it cannot be part of a path",
            ));
        }
        if let Ok(mut segments) = self.0.path_segments_mut() {
            segments.push(name);
        }
        Ok(self)
    }

    pub(crate) fn query(mut self, key: &str, value: &str) -> Self {
        self.0.query_pairs_mut().append_pair(key, value);
        self
    }

    pub(crate) fn path(&self) -> String {
        match self.0.query() {
            Some(query) => format!("{}?{query}", self.0.path()),
            None => self.0.path().to_owned(),
        }
    }
}

fn parse(path: &str, answer: &str) -> Result<Value> {
    serde_json::from_str(answer).map_err(|e| Error::invalid(format!("the answer of {path}"), e))
}

pub(crate) fn absent_if_not_found<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.status().is_some_and(|status| status.code == 404) => Ok(None),
        answer => answer.map(Some),
    }
}
