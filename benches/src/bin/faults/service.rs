//! What a Service does for the replicas' webhooks: one address, and connections spread over the ready.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub(crate) struct Service {
    pub(crate) address: SocketAddr,
    endpoints: watch::Sender<Vec<SocketAddr>>,
}

impl Service {
    pub(crate) async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let (endpoints, ready) = watch::channel(Vec::new());
        tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                let endpoint = fastrand::choice(ready.borrow().iter().copied());
                if let Some(endpoint) = endpoint {
                    tokio::spawn(forward(caller, endpoint));
                }
            }
        });
        Ok(Self { address, endpoints })
    }

    pub(crate) fn route_to(&self, endpoints: Vec<SocketAddr>) {
        self.endpoints.send_replace(endpoints);
    }
}

async fn forward(mut caller: TcpStream, endpoint: SocketAddr) -> Result<()> {
    let mut replica = TcpStream::connect(endpoint).await?;
    caller.set_nodelay(true)?;
    replica.set_nodelay(true)?;
    copy_bidirectional(&mut caller, &mut replica).await?;
    Ok(())
}
