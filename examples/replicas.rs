//! A service that replicates each session to three cache servers, and reads from the first live
//! one.

use std::net::SocketAddr;

use ringlab::HashRing;

const REPLICA_COUNT: usize = 3;

struct SessionStore {
    ring: HashRing<SocketAddr>,
    down_servers: Vec<SocketAddr>,
}

impl SessionStore {
    fn find_write_servers(&self, session: &str) -> impl Iterator<Item = &SocketAddr> {
        self.ring.replicas(session, REPLICA_COUNT)
    }

    fn find_read_server(&self, session: &str) -> Option<&SocketAddr> {
        self.find_write_servers(session).find(|server| !self.down_servers.contains(server))
    }
}

fn main() -> ringlab::Result<()> {
    let make_address = |host: u8| SocketAddr::from(([10, 0, 0, host], 11211));
    let mut ring = HashRing::new(160);
    ring.extend((1..=5).map(make_address))?;
    // Server 5 has twice the memory of the others.
    ring.set_weight(make_address(5), 2.0)?;
    let store = SessionStore { ring, down_servers: vec![make_address(5)] };

    println!("{} servers, of which {} is down", store.ring.len(), make_address(5));
    for session in ["ada", "brian", "grace", "ken"] {
        let replicas: Vec<_> =
            store.find_write_servers(session).map(SocketAddr::to_string).collect();
        let source =
            store.find_read_server(session).map_or("nowhere".into(), SocketAddr::to_string);
        println!("{session:<6} is on {}, and is read from {source}", replicas.join(", "));
    }
    Ok(())
}
