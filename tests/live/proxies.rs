//! nginx and HAProxy, with backends that respond with their index.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use crate::harness::{
    KEY_COUNT, SOCKET_TIMEOUT, ServerProcess, assert_predicted, find_free_address, send_request,
};

/// Starts `N` HTTP backends on detached threads, which run until the test binary exits.
pub fn start_backends<const N: usize>() -> [SocketAddr; N] {
    std::array::from_fn(|backend_index| {
        let listener = TcpListener::bind(find_free_address()).unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                stream.set_read_timeout(Some(SOCKET_TIMEOUT)).unwrap();
                stream.set_write_timeout(Some(SOCKET_TIMEOUT)).unwrap();
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                write!(&stream, "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{backend_index}.")
                    .ok();
            }
        });
        address
    })
}

/// The part of a request that the proxy hashes.
#[derive(Clone, Copy)]
enum KeyKind {
    Uri,
    Header,
    /// A header whose values contain quoted commas and spaces.
    QuotedHeader,
    /// A header with one to three labels.
    HostName,
    /// Request targets of varying path depth, half of them in absolute form.
    DeepUri,
    /// An integer query parameter.
    Number,
    /// The IPv4 or IPv6 client address, sent with the PROXY protocol.
    Source,
}

impl KeyKind {
    fn generate_keys(self) -> Vec<String> {
        let format_key = |index: usize| match (self, index % 2) {
            (Self::Uri, _) => format!("/img/{}.jpg?v={index}", index * 7919),
            (Self::Header, _) => format!("ключ:{},{index}", index * 7919),
            (Self::QuotedHeader, _) => format!("\"a,{index}\" , b"),
            (Self::HostName, _) => ["www", &index.to_string(), "example"][index % 3..].join("."),
            (Self::DeepUri, 0) => format!("/{index}//b/c?v=/{index}"),
            (Self::DeepUri, _) => format!("http://h{index}/{}?v=/{index}/x", index * 7919),
            (Self::Number, _) => (index as i64 * 7919 - 50_000).to_string(),
            (Self::Source, 0) => format!("127.{}.{}.9", index % 200, index / 2),
            (Self::Source, _) => format!("2001:db8:{index:x}::{:x}", index * 7),
        };
        (0..KEY_COUNT).map(format_key).collect()
    }

    /// Sends one request per key to `proxy`, and returns the index of each responding backend.
    fn send_requests(self, proxy: SocketAddr) -> impl Iterator<Item = usize> {
        self.generate_keys().into_iter().map(move |key| {
            let request = match self {
                Self::Uri | Self::DeepUri => format!("GET {key} HTTP/1.0\r\n\r\n"),
                Self::Header | Self::QuotedHeader | Self::HostName => {
                    format!("GET / HTTP/1.0\r\nX-Key: {key}\r\nAccept: */*\r\n\r\n")
                }
                Self::Number => format!("GET /?n={key} HTTP/1.0\r\n\r\n"),
                Self::Source => {
                    let (family, destination) =
                        if key.contains(':') { (6, "::1") } else { (4, "127.0.0.1") };
                    format!(
                        "PROXY TCP{family} {key} {destination} 1000 80\r\nGET / HTTP/1.0\r\n\r\n"
                    )
                }
            };
            let reply = send_request(proxy, &request, |reply| {
                reply.contains("\r\n\r\n") && reply.ends_with('.')
            });
            reply.rsplit('\n').next().unwrap().trim_end_matches('.').parse().expect(&reply)
        })
    }
}

#[test]
#[ignore = "needs nginx; run `just verify`"]
fn nginx_matches_locate() {
    let directory = tempfile::tempdir().unwrap();
    let servers = start_backends::<6>();
    let [a, b, c, d, e, f] = servers;
    let pool = format!(
        "server {a} weight=3; server {b}; server {c} down; server {d} weight=2; server {e}; server {b} weight=2; server {f} backup;"
    );
    let all_up_pool = pool.replace(" down", "");
    let cases = [
        ("http", &pool, "hash $request_uri consistent", KeyKind::Uri),
        ("http", &pool, "hash $request_uri", KeyKind::Uri),
        ("http", &all_up_pool, "hash $http_x_key", KeyKind::Header),
        ("http", &pool, "ip_hash", KeyKind::Source),
        ("http", &all_up_pool, "ip_hash", KeyKind::Source),
        ("http", &pool, "hash $binary_remote_addr consistent", KeyKind::Source),
        ("stream", &pool, "hash $proxy_protocol_addr consistent", KeyKind::Source),
        ("stream", &pool, "hash $proxy_protocol_addr", KeyKind::Source),
    ];
    let addresses = cases.map(|_| find_free_address());
    let mut http = String::new();
    let mut stream = String::new();
    for (index, ((module, pool, method, key_kind), address)) in
        cases.iter().zip(addresses).enumerate()
    {
        let listen_option = if matches!(key_kind, KeyKind::Source) { "proxy_protocol" } else { "" };
        let config_prefix = format!(
            "upstream p{index} {{ {pool} {method}; }} server {{ listen {address} {listen_option};"
        );
        match *module {
            "http" => {
                http +=
                    &format!("{config_prefix} location / {{ proxy_pass http://p{index}; }} }}\n")
            }
            _ => stream += &format!("{config_prefix} proxy_pass p{index}; }}\n"),
        }
    }
    let module =
        Some("/usr/lib/nginx/modules/ngx_stream_module.so").filter(|path| Path::new(path).exists());
    let config = format!(
        "{} daemon off; master_process off; pid pid; events {{}}
        http {{
            access_log off;
            client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
            set_real_ip_from 127.0.0.1; real_ip_header proxy_protocol;
            {http}
        }}
        stream {{ {stream} }}",
        module.map_or(String::new(), |path| format!("load_module {path};"))
    );
    std::fs::write(directory.path().join("nginx.conf"), config).unwrap();
    let arguments = "-p . -c nginx.conf -e error.log";
    let _nginx =
        ServerProcess::start("nginx", arguments, directory.path(), addresses[cases.len() - 1]);
    for (index, ((.., key_kind), address)) in cases.into_iter().zip(addresses).enumerate() {
        let observed_nodes: Vec<_> = key_kind
            .send_requests(address)
            .map(|backend_index| servers[backend_index].to_string())
            .collect();
        assert_predicted(
            directory.path(),
            &["nginx.conf", "--pool", &format!("p{index}")],
            &key_kind.generate_keys(),
            &observed_nodes,
        );
    }
}

#[test]
#[ignore = "needs haproxy; run `just verify`"]
fn haproxy_matches_locate() {
    let (directory, [a, b, c, d, e]) = (tempfile::tempdir().unwrap(), start_backends());
    let cases = [
        ("uri", "consistent", KeyKind::Uri),
        ("uri whole", "consistent sdbm", KeyKind::Uri),
        ("hash req.fhdr(x-key)", "consistent djb2 avalanche", KeyKind::Header),
        ("hdr(x-key)", "consistent crc32", KeyKind::Header),
        ("source", "consistent", KeyKind::Source),
        ("uri", "map-based", KeyKind::Uri),
        ("source", "map-based", KeyKind::Source),
        ("source", "map-based djb2 avalanche", KeyKind::Source),
        ("url_param n", "map-based wt6", KeyKind::Number),
        ("uri path-only", "consistent", KeyKind::DeepUri),
        ("uri whole depth 3 len 24", "map-based", KeyKind::DeepUri),
        ("uri whole path-only depth 2", "consistent", KeyKind::DeepUri),
        ("hdr(x-key)", "consistent", KeyKind::QuotedHeader),
        ("hdr(x-key) use_domain_only", "consistent", KeyKind::HostName),
        ("hash path", "consistent", KeyKind::DeepUri),
        ("hash pathq", "consistent", KeyKind::DeepUri),
        ("hash src", "consistent", KeyKind::Source),
        ("hash urlp_val(n)", "consistent", KeyKind::Number),
    ];
    let mut config = String::from(
        "global\n maxconn 50\ndefaults\n mode http\n timeout connect 5s\n timeout client 5s\n timeout server 5s\n default-server weight 4\n",
    );
    let addresses = cases.map(|_| find_free_address());
    for (pool_index, ((balance, hash, key_kind), address)) in
        cases.iter().zip(addresses).enumerate()
    {
        let listen_option = if matches!(key_kind, KeyKind::Source) { "accept-proxy" } else { "" };
        config += &format!(
            "listen p{pool_index}\n bind {address} {listen_option}\n balance {balance}\n hash-type {hash}
             server s0 {a} weight 9\n server spare {a} backup\n server-template s 1-1 {b}\n server off {b} disabled
             server s2 {c} id 2000\n server s3 {d} id 6 weight 20\n server s4 {e}\n"
        );
    }
    std::fs::write(directory.path().join("haproxy.cfg"), config).unwrap();
    let _haproxy = ServerProcess::start(
        "haproxy",
        "-db -f haproxy.cfg",
        directory.path(),
        addresses[cases.len() - 1],
    );
    for (pool_index, ((.., key_kind), address)) in cases.into_iter().zip(addresses).enumerate() {
        let observed_nodes: Vec<_> = key_kind
            .send_requests(address)
            .map(|backend_index| format!("s{backend_index}"))
            .collect();
        assert_predicted(
            directory.path(),
            &["haproxy.cfg", "--pool", &format!("p{pool_index}")],
            &key_kind.generate_keys(),
            &observed_nodes,
        );
    }
}
