//! HAProxy's `hash-balance-factor`, with backends that block until the test sends the response.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Sender, channel};

use crate::harness::{
    SOCKET_TIMEOUT, ServerProcess, assert_predicted, find_free_address, run_ringlab,
};

const CONCURRENCY: usize = 30;

/// Starts a backend that sends each connection to `arrivals`, once it has read the request.
fn start_backend(name: String, arrivals: Sender<(String, TcpStream)>) -> SocketAddr {
    let listener = TcpListener::bind(find_free_address()).unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            stream.set_read_timeout(Some(SOCKET_TIMEOUT)).unwrap();
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            arrivals.send((name.clone(), stream)).ok();
        }
    });
    address
}

#[test]
#[ignore = "needs haproxy; run `just verify`"]
fn haproxy_balance_factor_matches_locate() {
    let directory = tempfile::tempdir().unwrap();
    let (sender, arrivals) = channel();
    let proxy = find_free_address();
    let mut config = format!(
        "global\n  nbthread 1\n  maxconn 200\ndefaults\n  mode http\n  timeout connect 30s\n  timeout client 5m\n  timeout server 5m\n\
         listen cache\n  bind {proxy}\n  balance uri\n  hash-type consistent\n  hash-balance-factor 120\n"
    );
    for (index, settings) in
        ["weight 3", "", "weight 2 disabled", "weight 7", "weight 2"].iter().enumerate()
    {
        let address = start_backend(format!("cache-{index}"), sender.clone());
        config += &format!("  server cache-{index} {address} {settings}\n");
    }
    std::fs::write(directory.path().join("haproxy.cfg"), config).unwrap();
    let _process = ServerProcess::start("haproxy", "-db -f haproxy.cfg", directory.path(), proxy);

    // `keys` is skewed towards low numbers, so their servers reach the load limit.
    let keys: Vec<_> =
        (0..600).map(|index| format!("/v/{}.ts", 200 / (1 + index * 7919 % 199))).collect();
    let mut in_flight: VecDeque<(TcpStream, TcpStream)> = VecDeque::new();
    let mut observed_nodes = Vec::new();
    for key in &keys {
        if in_flight.len() == CONCURRENCY {
            let (mut client, mut backend) = in_flight.pop_front().unwrap();
            backend.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
            drop(backend);
            // HAProxy releases the server's slot before it closes the client's connection.
            client.read_to_end(&mut Vec::new()).unwrap();
        }
        let mut client = TcpStream::connect_timeout(&proxy, SOCKET_TIMEOUT).unwrap();
        client.set_read_timeout(Some(SOCKET_TIMEOUT)).unwrap();
        client.write_all(format!("GET {key} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        let (node, backend) = arrivals.recv_timeout(SOCKET_TIMEOUT).unwrap();
        observed_nodes.push(node);
        in_flight.push_back((client, backend));
    }
    let arguments = ["haproxy.cfg", "--concurrency", &CONCURRENCY.to_string()];
    assert_predicted(directory.path(), &arguments, &keys, &observed_nodes);
    let usual_nodes =
        run_ringlab(directory.path(), &["locate", "haproxy.cfg", "--key-file", "keys"]);
    let is_spilled = |(line, node): (&str, &String)| !line.starts_with(node.as_str());
    assert!(usual_nodes.lines().zip(&observed_nodes).any(is_spilled), "no request spilled");
}
