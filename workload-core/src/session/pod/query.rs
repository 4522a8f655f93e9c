/// Which pods of a namespace to watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodQuery {
    /// The one with this name.
    Name(String),
    /// Those that match this label selector.
    Selector(String),
}
