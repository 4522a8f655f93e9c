//! The session client traits on kube-rs.

mod apply;
mod delete;
mod follow;
mod objects;
mod pods;
mod request;
mod settings;
mod wait;

pub use settings::SessionClient;
