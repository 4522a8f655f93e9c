//! The session client traits on kube-rs.

mod apply;
mod delete;
mod explain;
mod follow;
mod kinds;
mod logs;
mod objects;
mod pods;
mod request;
mod run;
mod settings;
mod wait;

pub use settings::SessionClient;
