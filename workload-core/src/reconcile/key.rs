use std::fmt;

/// A unit of work for a reconciler. It often names an object, but need not: a deleted job and a
/// group of pods have keys too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    tag: &'static str,
    namespace: String,
    name: String,
}

impl Key {
    /// A key with this namespace, which may be empty, and name.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            tag: "",
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Sets this key apart from others with the same name, as a pod group's is from a pod's.
    #[must_use]
    pub fn tagged(self, tag: &'static str) -> Self {
        Self { tag, ..self }
    }

    /// The tag; empty by default.
    pub fn tag(&self) -> &'static str {
        self.tag
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut prefixes = [self.tag, &self.namespace]
            .into_iter()
            .filter(|part| !part.is_empty());
        prefixes.try_for_each(|part| write!(f, "{part}/"))?;
        f.write_str(&self.name)
    }
}
