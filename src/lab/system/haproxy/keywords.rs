//! Proxy section keywords, from HAProxy's manual for releases 1.5 to 3.5.

/// Keywords that determine placement.
#[rustfmt::skip]
pub(super) const MODELLED_KEYWORDS: &[&str] = &[
    "balance", "hash-type", "mode", "server", "server-template", "default-server",
];

/// Settings that can route a key to a different server at runtime.
#[rustfmt::skip]
pub(super) const RUNTIME_SETTINGS: &[&str] = &[
    "appsession", "cookie", "force-persist", "hash-balance-factor", "hash-preserve-affinity",
    "load-server-state-from-file", "persist", "stick match", "stick on", "use-server",
];

/// The `RUNTIME_SETTINGS` that select a server from the request, regardless of its hash.
#[rustfmt::skip]
pub(super) const PERSISTENCE_SETTINGS: &[&str] = &[
    "appsession", "cookie", "persist", "stick match", "stick on", "use-server",
];

/// Settings that make requests bypass the listed servers.
#[rustfmt::skip]
pub(super) const BYPASS_SETTINGS: &[&str] = &[
    "dispatch", "option http_proxy", "option transparent", "transparent",
];

/// Keywords that do not affect placement.
#[rustfmt::skip]
pub(super) const IGNORED_KEYWORDS: &[&str] = &[
    "acl", "backlog", "be-unpublished", "bind", "bind-process", "block", "capture", "clitcpka-cnt",
    "clitcpka-idle", "clitcpka-intvl", "clitimeout", "compression", "contimeout", "crt", "declare",
    "decompression", "default_backend", "description", "disabled", "dynamic-cookie-key",
    "email-alert", "enabled", "error-log-format", "errorfile", "errorfiles", "errorloc",
    "errorloc302", "errorloc303", "external-check", "filter", "filter-config", "filter-disable",
    "filter-enable", "filter-sequence", "force-be-switch", "fullconn", "grace", "guid",
    "http-after-response", "http-check", "http-error", "http-request", "http-response",
    "http-reuse", "http-send-name-header", "id", "ignore-persist", "log", "log-format",
    "log-format-sd", "log-steps", "log-tag", "max-keep-alive-queue", "max-session-srv-conns",
    "maxconn", "monitor", "monitor-net", "monitor-uri", "option", "quic-initial", "rate-limit",
    "redirect", "redisp", "redispatch", "reqadd", "reqallow", "reqdel", "reqdeny", "reqiallow",
    "reqidel", "reqideny", "reqipass", "reqirep", "reqisetbe", "reqitarpit", "reqpass", "reqrep",
    "reqsetbe", "reqtarpit", "retries", "retry-on", "rspadd", "rspdel", "rspdeny", "rspidel",
    "rspideny", "rspirep", "rsprep", "server-state-file-name", "source", "srvtcpka-cnt",
    "srvtcpka-idle", "srvtcpka-intvl", "srvtimeout", "ssl-f-use", "stats", "stick", "stick-table",
    "tcp-check", "tcp-request", "tcp-response", "timeout", "unique-id-format", "unique-id-header",
    "use-fcgi-app", "use_backend",
];

/// Arguments of `option` that do not affect placement.
#[rustfmt::skip]
pub(super) const IGNORED_OPTIONS: &[&str] = &[
    "abortonclose", "accept-invalid-http-request", "accept-invalid-http-response",
    "accept-unsafe-violations-in-http-request", "accept-unsafe-violations-in-http-response",
    "allbackups", "checkcache", "clitcpka", "contstats", "disable-h2-upgrade", "dontlog-normal",
    "dontlognull", "external-check", "forceclose", "forwarded", "forwardfor",
    "h1-case-adjust-bogus-client", "h1-case-adjust-bogus-server", "http-buffer-request",
    "http-drop-request-trailers", "http-drop-response-trailers", "http-ignore-probes",
    "http-keep-alive", "http-no-delay", "http-pretend-keepalive", "http-restrict-req-hdr-names",
    "http-server-close", "http-tunnel", "http-use-htx", "http-use-proxy-header", "httpchk",
    "httpclose", "httplog", "httpslog", "idle-close-on-response", "independant-streams",
    "independent-streams", "ldap-check", "log-health-checks", "log-separate-errors", "logasap",
    "mysql-check", "nolinger", "originalto", "persist", "pgsql-check", "prefer-last-server",
    "redis-check", "redispatch", "smtpchk", "socket-stats", "splice-auto", "splice-request",
    "splice-response", "spop-check", "srvtcpka", "ssl-hello-chk", "tcp-check", "tcp-smart-accept",
    "tcp-smart-connect", "tcpka", "tcplog", "use-small-buffers",
];

/// Server options that take no value.
#[rustfmt::skip]
pub(super) const SERVER_FLAGS: &[&str] = &[
    "agent-check", "allow-0rtt", "backup", "check", "check-reuse-pool", "check-send-proxy",
    "check-sni-auto", "check-ssl", "check-via-socks4", "disabled", "enabled", "force-sslv3",
    "force-tlsv10", "force-tlsv11", "force-tlsv12", "force-tlsv13", "no-agent-check", "no-backup",
    "no-check", "no-check-reuse-pool", "no-check-send-proxy", "no-check-sni-auto", "no-check-ssl",
    "no-pha", "no-renegotiate", "no-send-proxy", "no-send-proxy-v2", "no-send-proxy-v2-ssl",
    "no-send-proxy-v2-ssl-cn", "no-sni-auto", "no-ssl", "no-ssl-reuse", "no-sslv3", "no-tfo",
    "no-tls-tickets", "no-tlsv10", "no-tlsv11", "no-tlsv12", "no-tlsv13", "no-verifyhost",
    "non-stick", "pha", "renegotiate", "send-proxy", "send-proxy-v2", "send-proxy-v2-ssl",
    "send-proxy-v2-ssl-cn", "sni-auto", "ssl", "ssl-reuse", "stick", "strict-maxconn", "tfo",
    "tls-tickets",
];

/// Server options that consume the next token as their value.
#[rustfmt::skip]
pub(super) const SERVER_OPTIONS_WITH_VALUE: &[&str] = &[
    "addr", "agent-addr", "agent-inter", "agent-port", "agent-send", "alpn", "ca-file", "cc",
    "check-alpn", "check-pool-conn-name", "check-proto", "check-sni", "ciphers", "ciphersuites",
    "client-sigalgs", "cookie", "crl-file", "crt", "curves", "downinter", "error-limit", "fall",
    "fastinter", "guid", "hash-key", "healthcheck", "id", "idle-ping", "init-addr", "init-state",
    "inter", "interface", "ktls", "log-bufsize", "log-proto", "max-reuse", "maxconn", "maxqueue",
    "minconn", "namespace", "npn", "observe", "on-error", "on-marked-down", "on-marked-up",
    "pool-conn-name", "pool-low-conn", "pool-max-conn", "pool-purge-delay", "port", "proto",
    "proxy-v2-options", "quic-cc-algo", "redir", "resolve-net", "resolve-opts", "resolve-prefer",
    "resolvers", "rise", "set-proxy-v2-tlv-fmt", "shard", "sigalgs", "slowstart", "sni", "socks4",
    "source", "ssl-max-ver", "ssl-min-ver", "tcp-md5sig", "tcp-ut", "track", "usesrc", "verify",
    "verifyhost", "weight", "ws",
];

/// `balance` methods that select a server independently of the request.
#[rustfmt::skip]
pub(super) const NON_HASHING_METHODS: &[&str] = &[
    "first", "leastconn", "random", "roundrobin", "static-rr", "sticky",
];

/// Sample fetches that return a string or binary value.
#[rustfmt::skip]
pub(super) const TEXT_FETCHES: &[&str] = &[
    "base", "baseq", "capture.req.hdr", "capture.req.uri", "cook", "cookie", "fc_pp_authority",
    "fc_pp_unique_id", "hdr", "http_auth_bearer", "http_auth_user", "path", "pathq", "payload",
    "payload_lv", "query", "rdp_cookie", "req.body", "req.body_param", "req.cook", "req.fhdr",
    "req.hdr", "req.payload", "req.payload_lv", "req.rdp_cookie", "req.ssl_sni", "req_ssl_sni",
    "ssl_c_s_dn", "ssl_c_serial", "ssl_c_sha1", "ssl_fc_session_id", "ssl_fc_sni", "unique-id",
    "url", "url_param", "urlp",
];

/// Sample fetches that return an integer.
#[rustfmt::skip]
pub(super) const INTEGER_FETCHES: &[&str] = &[
    "cook_val", "dst_port", "fc_dst_port", "fc_src_port", "hdr_val", "req.cook_val", "req.hdr_val",
    "src_port", "url_port", "urlp_val",
];

/// Sample fetches that return an IP address.
#[rustfmt::skip]
pub(super) const ADDRESS_FETCHES: &[&str] = &[
    "dst", "fc_dst", "fc_src", "hdr_ip", "req.hdr_ip", "src", "url_ip",
];

/// Converters that return a string or binary value.
#[rustfmt::skip]
pub(super) const TEXT_CONVERTERS: &[&str] = &[
    "b64dec", "base64", "be2dec", "be2hex", "bytes", "concat", "cut_crlf", "digest", "field", "hex",
    "hmac", "host_only", "json", "lower", "ltrim", "map", "map_beg", "map_dir", "map_dom",
    "map_end", "map_ip", "map_reg", "map_str", "map_sub", "mqtt_field_value", "param", "regsub",
    "rtrim", "sha1", "sha2", "ub64dec", "ub64enc", "upper", "url_dec", "url_enc", "word",
];

/// Converters that return an integer.
#[rustfmt::skip]
pub(super) const INTEGER_CONVERTERS: &[&str] = &[
    "add", "and", "crc32", "crc32c", "div", "djb2", "hex2i", "length", "mod", "mul", "or",
    "port_only", "sdbm", "sub", "wt6", "xor", "xxh3", "xxh32", "xxh64",
];

/// Converters whose arguments contain no secrets and need no redaction.
#[rustfmt::skip]
pub(super) const PRINTABLE_CONVERTERS: &[&str] = &[
    "bytes", "crc32", "crc32c", "digest", "div", "djb2", "field", "ipmask", "ltrim", "mod", "param",
    "rtrim", "sdbm", "sha2", "url_dec", "word", "wt6",
];
