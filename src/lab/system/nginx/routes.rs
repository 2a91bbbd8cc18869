//! Determines which config blocks can process a request that is proxied to a given upstream.

use foldhash::{HashMap, HashSet};

use super::includes::ScopedDirective;

/// Returns the host of a `proxy_pass` or similar directive, which may contain variables.
pub(super) fn parse_pass_host(words: &[String]) -> Option<&str> {
    let [name, target] = words else { return None };
    let target = target.split_once("://").map_or(&**target, |(_, rest)| rest);
    target.split('/').next().filter(|_| name.ends_with("_pass"))
}

fn may_pass_to(words: &[String], upstream_name: &str) -> bool {
    parse_pass_host(words).is_some_and(|host| match host.split_once('$') {
        Some((prefix, _)) => upstream_name.starts_with(prefix),
        None => host.eq_ignore_ascii_case(upstream_name),
    })
}

/// Returns the replacement of a `rewrite` directive, unless it redirects the client.
pub(super) fn parse_internal_rewrite(words: &[String]) -> Option<&str> {
    let [_, _, replacement, flags @ ..] = words else { return None };
    let is_external = flags.iter().any(|flag| flag == "redirect" || flag == "permanent")
        || ["http://", "https://", "$scheme"].iter().any(|start| replacement.starts_with(start));
    (!is_external).then_some(replacement)
}

/// Returns the URI or named location that `words` redirects to within nginx.
fn parse_redirect_target(words: &[String]) -> Option<&str> {
    let last_word = &**words.last()?;
    match &*words[0] {
        "rewrite" if last_word != "break" => parse_internal_rewrite(words),
        "try_files" if last_word.starts_with(['/', '@', '$']) => Some(last_word),
        // A constant page such as `/50x.html` does not derive from the request.
        "error_page" if last_word.starts_with('@') => Some(last_word),
        "error_page" if last_word.starts_with(['/', '$']) && last_word.contains('$') => {
            Some(last_word)
        }
        name if name.contains("_by_lua")
            && (last_word.contains("ngx.exec") || last_word.contains("set_uri(")) =>
        {
            Some("$")
        }
        _ => None,
    }
}

enum LocationPattern<'a> {
    Named(&'a str),
    Exact(&'a str),
    Prefix(&'a str),
    Regex,
}

impl<'a> LocationPattern<'a> {
    fn parse(words: &'a [String]) -> Self {
        let (Some(first), Some(last)) = (words.get(1), words.last()) else { return Self::Regex };
        match first.chars().next() {
            Some('~') => Self::Regex,
            Some('@') => Self::Named(last),
            Some('=') => Self::Exact(last.trim_start_matches('=')),
            _ => Self::Prefix(last.trim_start_matches("^~")),
        }
    }

    /// Returns whether a redirect to `target` may select this location rather than one of
    /// `siblings`. Regular expressions and variables are assumed to match.
    fn may_match(&self, target: &str, siblings: &[Self]) -> bool {
        let path = target.split('?').next().unwrap_or(target);
        let constant = path.split('$').next().unwrap_or(path);
        let may_extend_to = |pattern: &str| constant != path && pattern.starts_with(constant);
        let is_shadowed = |prefix_len: usize| {
            siblings.iter().any(|sibling| match *sibling {
                Self::Exact(pattern) => pattern == path,
                Self::Prefix(pattern) => {
                    pattern.len() > prefix_len && constant.starts_with(pattern)
                }
                _ => false,
            })
        };
        match *self {
            Self::Named(name) => name == target || target == "$",
            _ if target.starts_with('@') => false,
            Self::Exact(pattern) => pattern == path || may_extend_to(pattern),
            Self::Prefix(pattern) => {
                may_extend_to(pattern)
                    || constant.starts_with(pattern) && !is_shadowed(pattern.len())
            }
            Self::Regex => !is_shadowed(usize::MAX),
        }
    }
}

/// The blocks and redirects that lead to an upstream. All indices are into the flattened config.
#[derive(Default)]
pub(super) struct UpstreamRoutes {
    /// Empty if the file has no route to the upstream, in which case every directive may apply.
    servers: HashSet<Option<usize>>,
    locations: HashSet<usize>,
    /// The locations that contain a `proxy_pass` or similar directive for the upstream.
    pub passing_locations: HashSet<usize>,
    pub redirects: HashSet<usize>,
}

impl UpstreamRoutes {
    pub fn new(config: &[ScopedDirective], upstream_name: &str) -> Self {
        let mut routes = Self::default();
        let mut indices_by_server: HashMap<Option<usize>, Vec<usize>> = HashMap::default();
        for (index, item) in config.iter().enumerate() {
            let words = &item.directive.words;
            if may_pass_to(words, upstream_name) {
                routes.servers.insert(item.server);
                routes.passing_locations.extend(item.location);
            } else if item.location == Some(index) || parse_redirect_target(words).is_some() {
                indices_by_server.entry(item.server).or_default().push(index);
            }
        }
        let get_indices = |server| indices_by_server.get(&server).into_iter().flatten().copied();
        for server in routes.servers.clone() {
            let (locations, mut redirects): (Vec<_>, Vec<_>) =
                get_indices(server).partition(|&index| config[index].location == Some(index));
            // A server inherits the `error_page` directives of `http`.
            redirects.extend(get_indices(None).filter(|&index| config[index].location.is_none()));
            routes.follow_redirects(config, &locations, redirects);
        }
        routes
    }

    /// Adds each of `locations` that proxies to the upstream, directly or through `redirects`.
    fn follow_redirects(
        &mut self,
        config: &[ScopedDirective],
        locations: &[usize],
        mut redirects: Vec<usize>,
    ) {
        let get_words = |index: usize| &config[index].directive.words[..];
        let patterns: Vec<_> =
            locations.iter().map(|&index| LocationPattern::parse(get_words(index))).collect();
        let mut pending = locations.to_vec();
        pending.retain(|location| self.passing_locations.contains(location));
        while let Some(location) = pending.pop() {
            if !self.locations.insert(location) {
                continue;
            }
            let pattern = LocationPattern::parse(get_words(location));
            let leads_here = |index: &mut usize| {
                parse_redirect_target(get_words(*index))
                    .is_some_and(|target| pattern.may_match(target, &patterns))
            };
            for redirect in redirects.extract_if(.., leads_here) {
                self.redirects.insert(redirect);
                match config[redirect].location {
                    Some(source) => pending.push(source),
                    None if get_words(redirect)[0] == "error_page" => pending.extend(locations),
                    None => {}
                }
            }
            // A nested location inherits from the enclosing one.
            pending.extend(config[location].parent.and_then(|parent| config[parent].location));
        }
    }

    /// Returns whether `item` can apply to a request that reaches the upstream.
    pub fn contains(&self, item: &ScopedDirective) -> bool {
        match (item.server, item.location) {
            _ if self.servers.is_empty() => true,
            (_, Some(location)) => self.locations.contains(&location),
            (Some(_), None) => self.servers.contains(&item.server),
            (None, None) => true,
        }
    }
}
