//! nginx's `SystemHooks`: `server` line format and log candidates.

use crate::lab::keys::LogField;
use crate::lab::system::hooks::{LogCandidates, SystemHooks};

pub(crate) const HOOKS: SystemHooks = SystemHooks {
    scheme_names: &["nginx"],
    format_server_line: |node, weight| format!("server {} weight={weight};", node.name),
    log_candidates: LogCandidates {
        methods: &[&[], &[("method", "consistent")], &[("method", "hash")]],
        keys: &[
            (LogField::Target, &[("key", "text")]),
            (LogField::NormalPath, &[("key", "text")]),
            (LogField::Path, &[("key", "text")]),
            (LogField::Client, &[("key", "text")]),
            (LogField::Client, &[("key", "address")]),
            (LogField::Client, &[("method", "ip-hash")]),
        ],
    },
    ..SystemHooks::DEFAULT
};
