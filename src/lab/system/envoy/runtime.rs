//! Parser for the bootstrap's `layered_runtime`, which overrides a cluster's panic threshold.

use super::health::PANIC;
use crate::lab::input::setting::parse_u32;
use crate::lab::input::yaml::{Yaml, YamlDocument};
use crate::lab::system::parse_context::ParseContext;
use crate::util::error::{ErrorContext, Result};

const PANIC_KEY: &str = "upstream.healthy_panic_threshold";

/// Returns the value of `PANIC_KEY` in a static layer. Envoy joins nested keys with dots.
fn find_panic_threshold(layer: Yaml<'_>) -> Option<Yaml<'_>> {
    let get_exact = |message, name| Yaml::entries(message).find(|entry| entry.0 == name);
    let (group, name) = PANIC_KEY.split_once('.')?;
    let entry = get_exact(layer, PANIC_KEY).or_else(|| get_exact(get_exact(layer, group)?.1, name));
    entry.map(|(_, value)| value)
}

/// Sets the `panic` option of `context.spec` from the last static layer that has `PANIC_KEY`, and
/// records the later layers whose values are not in the file.
pub(super) fn apply_runtime(document: &YamlDocument, context: &mut ParseContext) -> Result<()> {
    let Some(runtime) = document.descendants().find_map(|value| value.get("layered_runtime"))
    else {
        return Ok(());
    };
    for layer in runtime.get_list("layers").into_iter().rev() {
        for kind in ["disk_layer", "rtds_layer"] {
            if let Some(external_layer) = layer.get(kind) {
                context.record_run_time_setting(external_layer.line, kind);
            }
        }
        if let Some(value) = layer.get("static_layer").and_then(find_panic_threshold) {
            let text = value.as_str().unwrap_or_default();
            let percent = parse_u32(PANIC_KEY, text, 0..=u32::MAX).at_line(value.line)?;
            context.spec = context.spec.take().map(|spec| spec.with(PANIC.name, percent.min(100)));
            break;
        }
    }
    Ok(())
}
