//! Traits and pure logic to run Kubernetes workloads and queue them with Kueue.
