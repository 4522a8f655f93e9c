//! One run: choosing who moves next, until nobody can.

mod connection;
mod operator;
mod run;
mod world;

pub(super) use run::run;
pub(super) use world::World;
