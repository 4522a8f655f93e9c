//! Kinds that suspend by a value or an annotation, or are sized beside their templates.

mod dry_run;
mod kueue;
mod projects;
mod simulated;
mod stand_in;
