//! Parses a cluster from any supported format: a table, a list, or a system's config.

use crate::hashing::cluster::Cluster;
use crate::hashing::scheme::Spec;
use crate::lab::input::token_column::TOKENS_SCHEME;
use crate::lab::input::{node_list, node_table, preprocess};
use crate::lab::keys::LogReading;
use crate::lab::system::{
    CONFIG_PARSERS, Hashed, KeyDerivation, ParseContext, RunTimeSetting, find_hooks,
};
use crate::util::error::{Result, bail};
use crate::util::parse::unknown_name_error;

/// The parsed contents of a cluster file.
#[derive(Clone, Debug)]
pub struct ClusterFile {
    /// The parsed nodes, as a cluster.
    pub cluster: Cluster,
    /// The configured scheme, if the file is a system's config.
    pub spec: Option<Spec>,
    /// User-facing notes on how the file was interpreted.
    pub notes: Vec<String>,
    /// The part of a request that the config hashes, if specified.
    pub hashed: Option<Hashed>,
    /// Settings that act only at run time, which the simulation ignores.
    pub run_time: Vec<RunTimeSetting>,
    /// Access log settings: the filter for this pool's requests, and the key field, which is the
    /// log field of `hashed` or, by default, the request target.
    pub log: LogReading,
}

/// Options for parsing a cluster file.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions<'a> {
    /// The file format, which overrides auto-detection.
    pub from: Option<&'a str>,
    /// Name of the upstream, backend, pool, cluster or data centre to select.
    pub pool: Option<&'a str>,
    /// The requested scheme. If it differs from the config's scheme, only the nodes are validated.
    pub scheme: Option<&'a Spec>,
}

impl ClusterFile {
    /// Parses `text` in the format `from`, or auto-detects the format if `from` is `None`.
    pub fn parse(text: &str, from: Option<&str>, pool: Option<&str>) -> Result<Self> {
        Self::parse_with(text, ReadOptions { from, pool, scheme: None })
    }

    /// Like [`parse`](Self::parse), with `options` that can also specify the requested scheme.
    pub fn parse_with(text: &str, options: ReadOptions) -> Result<Self> {
        Ok(Self::parse_with_derivation(text, options)?.0)
    }

    /// Like [`parse_with`](Self::parse_with), and also returns how the config derives its keys.
    pub(crate) fn parse_with_derivation(
        text: &str,
        options: ReadOptions,
    ) -> Result<(Self, KeyDerivation)> {
        let text = preprocess::strip_code_fences(text);
        let text = preprocess::replace_template_tags(&text)?;
        let is_config =
            |text: &str| CONFIG_PARSERS.iter().any(|parser| (parser.detect_format)(text));
        let embedded_config = preprocess::extract_from_config_map(&text, is_config)?;
        let text = embedded_config.as_deref().unwrap_or(&text);

        // `envoy-ring` and `envoy-maglev` both select the Envoy parser.
        let format_name = options.from.map(|format_name| {
            if crate::catalog::entry(format_name).is_ok() {
                format_name.split('-').next().unwrap_or(format_name)
            } else {
                format_name
            }
        });
        let parser = CONFIG_PARSERS.iter().find(|parser| match format_name {
            Some(format_name) => format_name == parser.name,
            None => (parser.detect_format)(text),
        });
        let mut context = ParseContext {
            pool: options.pool,
            requested_scheme: options.scheme,
            ..ParseContext::default()
        };
        let cluster = match parser {
            Some(parser) => (parser.parse)(text, &mut context)?,
            None => parse_list_or_table(text, format_name, &mut context)?,
        };
        let ParseContext {
            spec,
            mut notes,
            hashed,
            key_steps,
            run_time_settings: mut run_time,
            selected_pool,
            other_servers,
            log_formats,
            ..
        } = context;
        let log = LogReading {
            field: hashed.as_ref().and_then(|hashed| hashed.log_field).unwrap_or_default(),
            backend: selected_pool
                .filter(|_| parser.is_some_and(|parser| find_hooks(parser.name).logs_pool_name)),
            servers: cluster.iter().map(|node| node.machine().into()).collect(),
            other_servers,
            formats: log_formats,
        };
        run_time.sort_by_key(|setting| setting.line);
        let derivation = KeyDerivation {
            has_rule: parser.is_some() && spec.is_some(),
            source: hashed.clone(),
            steps: key_steps,
        };
        notes.extend(derivation.build_notes());
        Ok((Self { cluster, spec, notes, hashed, run_time, log }, derivation))
    }

    /// Removes the load bound from `run_time`, for a study that models it.
    pub(crate) fn remove_load_bound_setting(&mut self) {
        let name =
            self.spec.as_ref().and_then(|spec| find_hooks(spec.catalog_name()).load_bound_setting);
        self.run_time.retain(|setting| Some(&*setting.name) != name);
    }

    /// Returns the effective scheme. `requested` overrides the file's options if it names the same
    /// system, and otherwise replaces the file's scheme.
    pub fn spec_with(&self, requested: Option<&Spec>) -> Spec {
        match (&self.spec, requested) {
            (Some(file_spec), Some(requested)) if file_spec.name == requested.name => {
                file_spec.clone().overridden_by(requested)
            }
            (file_spec, requested) => {
                requested.or(file_spec.as_ref()).cloned().unwrap_or_else(|| Spec::named("ring"))
            }
        }
    }
}

fn parse_list_or_table(
    text: &str,
    format_name: Option<&str>,
    context: &mut ParseContext,
) -> Result<Cluster> {
    if text.contains('\0') {
        bail!("the file contains NUL bytes, so it is not text; save it as UTF-8");
    }
    let cluster = match format_name {
        Some("table") => {
            node_table::parse_node_table(text, context.requested_scheme, &mut context.notes)?
        }
        Some("list") => node_list::parse_node_list(text, &mut context.notes)?,
        Some(unknown_format) => {
            let format_names =
                CONFIG_PARSERS.iter().map(|parser| parser.name).chain(["table", "list"]);
            return Err(unknown_name_error("--from", unknown_format, format_names));
        }
        None if node_table::is_node_table(text) => {
            node_table::parse_node_table(text, context.requested_scheme, &mut context.notes)?
        }
        None => {
            node_list::check_list_format(text, &mut context.notes)?;
            node_list::parse_node_list(text, &mut context.notes)?
        }
    };
    if context.pool.is_some() {
        context.notes.push("A list or table has no pools, so --pool does nothing for it.".into());
    }
    infer_scheme(&cluster, context)?;
    Ok(cluster)
}

/// Infers the scheme of a table from its `slots` (Redis) or `tokens` (Cassandra) column.
fn infer_scheme(cluster: &Cluster, context: &mut ParseContext) -> Result<()> {
    let has_slots = cluster.iter().any(|node| !node.native().slots.is_empty());
    let has_tokens = cluster.iter().any(|node| !node.native().tokens.is_empty());
    if has_slots && has_tokens && context.requested_scheme.is_none() {
        bail!("the table has both slots and tokens; pass --scheme redis or --scheme cassandra");
    }
    let columns: [(bool, &str, &[&str]); 2] =
        [(has_slots, "slots", &["redis"]), (has_tokens, "tokens", &["cassandra", TOKENS_SCHEME])];
    for (_, column, schemes) in columns.into_iter().filter(|column| column.0) {
        match schemes.iter().find(|scheme| !context.is_overridden(scheme)) {
            Some(scheme) => context.spec = Some(Spec::named(scheme)),
            None => context.notes.push(format!(
                "The `{column}` column counts only under the scheme `{}`.",
                schemes.join("` or `")
            )),
        }
    }
    Ok(())
}
