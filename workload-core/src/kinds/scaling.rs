/// Whether a job can change its number of pods while it runs, and how that shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scaling {
    /// It cannot. An edit to a count stops the job, and queues it again.
    #[default]
    Fixed,
    /// Its controller follows the counts in its spec, and leaves the pods that stay alone.
    BySpec,
    /// Something that it has created is scaled, as a RayJob's cluster is. Each pod set asks for as
    /// many pods as exist, and for no fewer than the spec says.
    ByPods,
}
