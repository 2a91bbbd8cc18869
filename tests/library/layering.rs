//! Each module in `src/` imports only from its own layer or a lower one in `LAYERS`.

use std::path::{Path, PathBuf};

use crate::support::resolve_project_path;

/// The layers, lowest first. A module belongs to the longest prefix that matches it.
const LAYERS: &[&str] = &[
    "util",
    "hashing::hash",
    "hashing::template",
    "hashing::key_part",
    "hashing::key_map",
    "hashing::cluster",
    "hashing::placement",
    "hashing::scheme",
    "hashing",
    "lab::huge_page_buffer",
    "lab::node_series",
    "lab::change",
    "lab::input",
    "lab::keys",
    "lab::system",
    "catalog",
    "lab::cluster_file",
    "lab::engine",
    "lab::metrics",
    "lab::study",
    "app::escape",
    "app::interrupt",
    "app::unit",
    "app::chart",
    "app::output",
    "app::command",
    "app::experiment",
    "app::cli",
];

fn find_layer(module: &str) -> Option<usize> {
    let is_prefix = |layer: &str| format!("{module}::").starts_with(&format!("{layer}::"));
    (0..LAYERS.len())
        .filter(|&index| is_prefix(LAYERS[index]))
        .max_by_key(|&index| LAYERS[index].len())
}

fn list_source_files(directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in directory.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(list_source_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// Returns the absolute module paths that `code`, the source of `module`, refers to.
fn list_imports(module: &str, code: &str) -> Vec<String> {
    let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);
    // Comments may link upward, a re-export is not a dependency, and unit tests may use any layer.
    let code = code.split("\nmod tests {").next().unwrap();
    let lines = code
        .lines()
        .filter(|line| !line.trim().starts_with("//") && !line.starts_with("pub use crate"));
    let words =
        lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':'));
    let mut imports = Vec::new();
    for word in words {
        if let Some(path) = word.strip_prefix("crate::") {
            imports.push(path.to_owned());
        } else if let Some(path) = word.strip_prefix("super::") {
            imports.push(format!("{parent}::{path}"));
        }
    }
    imports
}

#[test]
fn no_module_imports_from_a_higher_layer() {
    let root = resolve_project_path("src");
    let mut violations = Vec::new();
    let mut import_count = 0;
    for file in list_source_files(&root) {
        let relative = file.strip_prefix(&root).unwrap().with_extension("");
        let parts: Vec<_> = relative
            .iter()
            .map(|part| part.to_str().unwrap())
            .filter(|part| *part != "mod")
            .collect();
        let module = parts.join("::");
        if parts.contains(&"tests")
            || ["lib", "main", "test_support", "lab", "app"].contains(&&*module)
        {
            continue;
        }
        let layer = find_layer(&module).unwrap_or_else(|| panic!("add `{module}` to LAYERS"));
        for import in list_imports(&module, &std::fs::read_to_string(&file).unwrap()) {
            import_count += 1;
            if find_layer(&import) > Some(layer) {
                violations.push(format!("{module} imports {import}"));
            }
        }
    }
    assert!(import_count > 1000, "found only {import_count} imports");
    assert_eq!(violations, [""; 0]);
}
