//! One object of a submission, with its name and namespace settled.

use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use crate::kinds::KnownKind;
use crate::names::NameRule;
use crate::object::{Gvk, ObjectRef};
use crate::session::prepare::{Node, identify, text};
use crate::session::{Error, non_blank};

/// The API server's letters for generated names, which cannot spell a word.
const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX: usize = 5;
/// A generated name fits in a label.
const LONGEST_PREFIX: usize = 63 - SUFFIX;

pub(super) struct Document {
    /// What errors call it.
    pub(super) place: String,
    pub(super) reference: ObjectRef,
    /// As it is written, but for a generated name.
    pub(super) object: Value,
    /// The `generateName` that its name was made from.
    pub(super) prefix: Option<String>,
}

impl Document {
    /// `named` is the namespace that the caller insists on, and `default` the one to fall back on.
    pub(super) fn new(
        place: String,
        mut object: Value,
        named: Option<&str>,
        default: &str,
    ) -> Result<Self, Error> {
        let prefix = non_blank(text(&object, "/metadata/generateName"))
            .filter(|_| object["metadata"]["name"].is_null())
            .map(str::to_owned);
        if let Some(prefix) = &prefix {
            let mut root = Node::root(&place, &mut object)?;
            root.mapping("metadata")?.set("name", generate(prefix));
        }
        let (gvk, name) = identify(&place, &object)?;
        let refusal = |problem| Error::Field {
            manifest: place.clone(),
            field: "metadata.namespace".to_owned(),
            problem,
        };
        let own = match &object["metadata"]["namespace"] {
            Value::Null => None,
            Value::String(own) => non_blank(own),
            other => return Err(refusal(format!("is {other}; put it in quotes"))),
        };
        if let Some(own) = own {
            let checked = NameRule::DnsLabel.check(own);
            checked.map_err(|problem| refusal(format!("is not valid: {problem}")))?;
            if let Some(named) = named.filter(|named| *named != own) {
                return Err(refusal(format!(
                    "is {own:?}, but {named:?} was asked for; drop one of the two"
                )));
            }
        }
        let namespace = named.or(own).unwrap_or(default);
        Ok(Self {
            reference: ObjectRef::namespaced(gvk, namespace, name),
            place,
            object,
            prefix,
        })
    }

    pub(super) fn kind(&self) -> Option<&'static KnownKind> {
        KnownKind::find(&self.reference.gvk)
    }

    pub(super) fn ends(&self) -> bool {
        self.kind().is_some_and(KnownKind::can_finish)
    }

    pub(super) fn holds_data(&self) -> bool {
        self.is("", "PersistentVolumeClaim") || self.is("", "PersistentVolume")
    }

    /// Whether deleting it would delete objects that may be anybody's.
    pub(super) fn holds_objects(&self) -> bool {
        self.is("", "Namespace") || self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    fn is(&self, group: &str, kind: &str) -> bool {
        let gvk: &Gvk = &self.reference.gvk;
        (gvk.group(), gvk.kind()) == (group, kind)
    }
}

/// The name is not left to the server: pods carry it in a label, and a create that is sent again
/// must not make a second object.
fn generate(prefix: &str) -> String {
    let random = RandomState::new().hash_one(prefix).to_le_bytes();
    let letter = |byte: &u8| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]);
    let suffix = random.iter().take(SUFFIX).map(letter);
    prefix.chars().take(LONGEST_PREFIX).chain(suffix).collect()
}
