use std::{
    io,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
    sync::Mutex,
};

use tokio::net::TcpSocket;

use super::lock;
use crate::{Error, Result};

/// Below the ports that Linux and macOS give to outgoing connections and to listeners on port 0, so
/// that none of those takes ours while its server is starting or restarting.
const PORTS: Range<u16> = 20_000..30_000;
const DRAWS: usize = 200;
const ATTEMPTS: usize = 3;

/// A free loopback TCP port.
///
/// Holding the UDP port of the same number is the lock against the kit in other processes: it is
/// atomic, needs no file and ends with its owner.
pub(crate) struct Port {
    address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    pub(crate) fn reserve() -> Result<Self> {
        let draw = || Self::claim(fastrand::u16(PORTS));
        (1..DRAWS)
            .find_map(|_| draw().ok())
            .map_or_else(draw, Ok)
            .map_err(Error::NoPort)
    }

    fn claim(port: u16) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let claim = UdpSocket::bind(address)?;
        // Never listening, this socket cannot block the server even if a fork briefly copies it.
        let trial = TcpSocket::new_v4()?;
        trial.set_reuseaddr(true)?;
        trial.bind(address)?;
        Ok(Self {
            address,
            _claim: claim,
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }
}

/// A loopback address for a server of your own, such as a webhook server.
///
/// Until this process ends, the kit gives the port to nobody else, in this process or another.
///
/// # Errors
///
/// [`Error::NoPort`] if the loopback interface has none to give.
pub fn free_address() -> Result<SocketAddr> {
    static HANDED_OUT: Mutex<Vec<Port>> = Mutex::new(Vec::new());
    let port = Port::reserve()?;
    let address = port.address();
    lock(&HANDED_OUT).push(port);
    Ok(address)
}

/// Runs `start` again if some other program took a port between its reservation and its use.
pub(crate) async fn with_fresh_ports<T, F: Future<Output = Result<T>>>(
    mut start: impl FnMut() -> F,
) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match start().await {
            Err(Error::Process { log, .. }) if log.contains("address already in use") => {}
            outcome => return outcome,
        }
    }
    start().await
}

#[cfg(test)]
mod tests {
    use std::{future::ready, net::TcpListener};

    use super::*;

    #[test]
    fn a_reserved_port_can_be_listened_on_but_not_reserved_again() {
        let port = Port::reserve().unwrap();
        assert!(Port::claim(port.address().port()).is_err());
        TcpListener::bind(port.address()).unwrap();
    }

    #[test]
    fn a_port_with_a_listener_is_passed_over() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        assert!(Port::claim(listener.local_addr().unwrap().port()).is_err());
    }

    #[tokio::test]
    async fn only_a_taken_port_is_worth_another_start() {
        for (log, expected) in [("bind: address already in use", ATTEMPTS), ("bad flag", 1)] {
            let mut starts = 0;
            let outcome: Result<()> = with_fresh_ports(|| {
                starts += 1;
                ready(Err(Error::Process {
                    program: "etcd".into(),
                    problem: "ended".into(),
                    log: log.into(),
                }))
            })
            .await;
            assert!(outcome.is_err());
            assert_eq!(starts, expected);
        }
    }
}
