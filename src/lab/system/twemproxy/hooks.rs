//! twemproxy's `SystemHooks`: formats a node as a `servers` item.

use crate::hashing::cluster::Node;
use crate::lab::system::hooks::SystemHooks;

pub(crate) const HOOKS: SystemHooks =
    SystemHooks { scheme_names: &["twemproxy"], format_server_line, ..SystemHooks::DEFAULT };

fn format_server_line(node: &Node, weight: f64) -> String {
    match node.native().label {
        Some(_) => format!("- {}:{weight} {}", node.machine(), node.name),
        None => format!("- {}:{weight}", node.name),
    }
}
