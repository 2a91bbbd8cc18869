//! Resolves `include` directives against the files in `nginx -T` output.

use foldhash::{HashMap, HashSet};

use super::syntax::Directive;
use crate::util::error::{Result, bail};

/// Maximum number of directives after `include` expansion, which can grow exponentially.
const MAX_EXPANDED_DIRECTIVES: usize = 5_000_000;
const MAX_INCLUDE_DEPTH: usize = 64;

/// A directive of the flattened config. Indices are into the list of [`DirectiveTree::flatten`].
#[derive(Clone, Copy)]
pub(super) struct ScopedDirective<'a> {
    pub directive: &'a Directive,
    pub parent: Option<usize>,
    /// `http` or `stream`, or `None` in a partial config.
    module: Option<&'a str>,
    pub server: Option<usize>,
    /// The innermost `location`, which may be this directive.
    pub location: Option<usize>,
}

impl ScopedDirective<'_> {
    pub fn shares_module(&self, other: &Self) -> bool {
        self.module.zip(other.module).is_none_or(|(module, other_module)| module == other_module)
    }
}

/// A config's directives, grouped by enclosing block or dumped file.
pub(super) struct DirectiveTree<'a> {
    blocks: HashMap<usize, Vec<&'a Directive>>,
    /// Top-level directives that are not part of a dumped file.
    roots: Vec<&'a Directive>,
    /// Files in dump order, starting with the main config file.
    files: Vec<DumpedFile<'a>>,
}

struct DumpedFile<'a> {
    line: usize,
    path: &'a str,
    directives: Vec<&'a Directive>,
}

impl<'a> DirectiveTree<'a> {
    pub fn new(text: &'a str, directives: &'a [Directive]) -> Self {
        let mut files = Vec::new();
        for (line, text) in (1..).zip(text.lines()) {
            let header = text.strip_prefix("# configuration file ");
            if let Some(path) = header.and_then(|rest| rest.trim_end().strip_suffix(':')) {
                files.push(DumpedFile { line, path, directives: Vec::new() });
            }
        }
        let mut blocks: HashMap<usize, Vec<_>> = HashMap::default();
        let mut roots = Vec::new();
        for directive in directives {
            let preceding_file_count = files.partition_point(|file| file.line < directive.line);
            match directive.parent {
                Some(block) => blocks.entry(block).or_default().push(directive),
                None if preceding_file_count > 0 => {
                    files[preceding_file_count - 1].directives.push(directive)
                }
                None => roots.push(directive),
            }
        }
        Self { blocks, roots, files }
    }

    /// Returns whether the text is `nginx -T` output, which contains every included file.
    pub fn is_dump(&self) -> bool {
        !self.files.is_empty()
    }

    /// Returns the direct children of the block directive at `index`.
    fn get_block(&self, index: usize) -> &[&'a Directive] {
        self.blocks.get(&index).map_or(&[], Vec::as_slice)
    }

    /// Returns the children of the block at `index`, with each `include` expanded recursively.
    pub fn expand_block(&self, index: usize) -> Result<Vec<&'a Directive>> {
        let mut stack: Vec<_> = self.get_block(index).iter().rev().copied().collect();
        let mut included_paths = HashSet::default();
        let mut directives = Vec::new();
        while let Some(directive) = stack.pop() {
            if directive.words[0] != "include" {
                directives.push(directive);
                continue;
            }
            for file in self.find_included_files(directive)?.into_iter().rev() {
                if !included_paths.insert(file.path) {
                    bail!(
                        "line {}: `{}` is included a second time; remove one `include`",
                        directive.line,
                        file.path
                    );
                }
                stack.extend(file.directives.iter().rev());
            }
        }
        Ok(directives)
    }

    /// Like [`Self::expand_block`], but returns the block as written if an `include` is unresolved.
    pub fn expand_block_if_possible(&self, index: usize) -> Vec<&'a Directive> {
        self.expand_block(index).unwrap_or_else(|_| self.get_block(index).to_vec())
    }

    /// Returns the directives of all request-processing blocks in preorder. Each `include` that can
    /// be resolved is replaced by its files.
    pub fn flatten(&self) -> Result<Vec<ScopedDirective<'a>>> {
        let mut config: Vec<ScopedDirective> = Vec::new();
        let mut included_paths = HashSet::default();
        let mut remaining_files = self.files.iter();
        let mut stack: Vec<_> =
            self.roots.iter().rev().map(|&root| (root, None::<usize>, 0)).collect();
        let mut expanded_count = 0;
        loop {
            let Some((directive, parent, include_depth)) = stack.pop() else {
                // Continue with the main file, and then with any file that no `include` matched.
                let Some(file) = remaining_files.find(|file| !included_paths.contains(file.path))
                else {
                    return Ok(config);
                };
                stack.extend(file.directives.iter().rev().map(|&root| (root, None, 0)));
                continue;
            };
            let name = &*directive.words[0];
            if name == "include"
                && let Ok(files) = self.find_included_files(directive)
            {
                for file in files.into_iter().rev() {
                    included_paths.insert(file.path);
                    expanded_count += file.directives.len();
                    stack.extend(
                        file.directives
                            .iter()
                            .rev()
                            .map(|&child| (child, parent, include_depth + 1)),
                    );
                }
                if include_depth >= MAX_INCLUDE_DEPTH || expanded_count > MAX_EXPANDED_DIRECTIVES {
                    bail!(
                        "line {}: this `include` is recursive, or expands the config to more than \
                         {MAX_EXPANDED_DIRECTIVES} directives",
                        directive.line
                    );
                }
                continue;
            }
            let mut item = match parent {
                Some(index) => ScopedDirective { directive, parent, ..config[index] },
                None => ScopedDirective {
                    directive,
                    parent,
                    module: None,
                    server: None,
                    location: None,
                },
            };
            if directive.is_scope() {
                let index = Some(config.len());
                match name {
                    "http" | "stream" => item.module = Some(name),
                    "server" => item.server = index,
                    "location" => item.location = index,
                    _ => {}
                }
                stack.extend(
                    self.get_block(directive.index)
                        .iter()
                        .rev()
                        .map(|&child| (child, index, include_depth)),
                );
            }
            config.push(item);
        }
    }

    fn find_included_files(&self, include: &Directive) -> Result<Vec<&DumpedFile<'a>>> {
        let (Some(main_file), [_, pattern]) = (self.files.first(), &include.words[..]) else {
            bail!(
                "line {}: this `include` may hide servers; pass the output of `nginx -T`, or \
                 inline the included file",
                include.line
            );
        };
        let directory = &main_file.path[..main_file.path.rfind('/').map_or(0, |slash| slash + 1)];
        let pattern = if pattern.starts_with('/') {
            pattern.clone()
        } else {
            format!("{directory}{pattern}")
        };
        let mut files: Vec<_> =
            self.files.iter().filter(|file| matches_glob(&pattern, file.path)).collect();
        if files.is_empty() {
            bail!(
                "line {}: no file in this output of `nginx -T` matches the `include`; inline the \
                 included file, or remove the `include` if it is empty",
                include.line
            );
        }
        files.sort_by_key(|file| file.path);
        Ok(files)
    }
}

/// Returns whether `path` matches `pattern`, in which `*` matches within one path component.
fn matches_glob(pattern: &str, path: &str) -> bool {
    let matches_component = |(pattern, name): (&str, &str)| {
        let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
        let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
        let remainder = name.strip_circumfix(prefix, suffix);
        let Some(mut remainder) = remainder else { return false };
        for literal in middle.split('*') {
            let Some((_, rest)) = remainder.split_once(literal) else { return false };
            remainder = rest;
        }
        true
    };
    pattern.split('/').count() == path.split('/').count()
        && pattern.split('/').zip(path.split('/')).all(matches_component)
}
