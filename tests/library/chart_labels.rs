//! Checks that chart labels are never clipped or overlapping, including for extreme inputs.

use std::fs;
use std::path::Path;

use ringlab::internals::Experiment;
use ringlab::internals::chart::{ChartBody, Figure};

use crate::support::join_lines;

fn assert_labels_fit(case: &str, figures: &[Figure]) {
    for figure in figures {
        assert_eq!(figure.find_label_errors(), [""; 0], "{case}: {}", figure.name);
        assert!(!figure.to_svg().unwrap().contains("NaN"), "{case}: {}", figure.name);
    }
}

fn run_and_build_charts(table: &str, cluster_text: &str) -> Vec<Figure> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("test.toml");
    fs::write(directory.path().join("nodes"), cluster_text).unwrap();
    fs::write(&file, format!("title = 'test'\n{table}")).unwrap();
    let figures = Experiment::read(&file).unwrap().run_and_build_charts().unwrap();
    assert_labels_fit(table, &figures);
    figures
}

#[test]
fn committed_charts_have_no_label_errors() {
    let results = Path::new(env!("CARGO_MANIFEST_DIR")).join("results");
    let directories = results.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in directories.filter(|path| path.join("experiment.toml").exists()) {
        let experiment = Experiment::read(&path.join("experiment.toml")).unwrap();
        let figures = experiment.build_stored_charts(&path).unwrap();
        assert!(!figures.is_empty(), "{}", path.display());
        assert_labels_fit(&path.to_string_lossy(), &figures);
    }
}

#[test]
fn sweep_labels_fit_for_any_series_count() {
    let scheme_names: Vec<_> = ringlab::catalog::entries().map(|entry| entry.name).collect();
    let long_spec = format!("ring:label={{node}}{}{{i}}", "-very-long".repeat(20));
    let sweeps = [
        format!("scheme = {scheme_names:?}\nnodes = [3, 10, 30]\nkeys = 2000\ntrials = 3"),
        format!("scheme = {scheme_names:?}\nnodes = 5\nkeys = 2000\nchange = ['add:1', 'remove:1']\ntrials = 3"),
        format!("scheme = ['{long_spec}', 'modulo']\nnodes = '1..40'\nkeys = ['exact', 1]\ntrials = 3"),
        format!("scheme = '{long_spec}'\nnodes = 1\nkeys = 'exact'"),
        "scheme = 'ring'\nvnodes = [0.5, 1, 2, 5, 50]\nnodes = [2, 3, 1000]\nkeys = [10, 1000]\nchange = ['add:50%', 'reweight:2', 'replace:1']\ntrials = 3".into(),
        "scheme = 'ring'\nnodes = [2, 9]\nkeys = [1, 1000, '1M']\ntrials = 3\n[[chart]]\nx = 'keys'\ny = 'load_variance'\npanel = 'nodes'\nwidth = 400\nheight = 200".into(),
    ];
    for sweep in sweeps {
        assert!(!run_and_build_charts(&format!("[sweep]\n{sweep}"), "").is_empty());
    }
}

#[test]
fn labels_fit_for_any_node_count_and_name_length() {
    for (node_count, prefix) in [(1, "a"), (3, "n"), (9, "東京"), (30, "n"), (1000, "n")]
        .into_iter()
        .flat_map(|(node_count, prefix)| {
            [(node_count, prefix.to_owned()), (node_count, prefix.repeat(150))]
        })
    {
        let cluster_text = join_lines((0..node_count).map(|node| format!("{prefix}{node}")));
        // The ring chart requires `node_count <= 3` here, and the flow chart `node_count <= 9`.
        let ring_chart_count = usize::from(node_count <= 3);
        let flow_chart_count = usize::from(node_count <= 9);
        assert_eq!(
            run_and_build_charts("[balance]\ncluster = 'nodes'\nkeys = 5000", &cluster_text).len(),
            1 + ring_chart_count
        );
        let diff_table = "[diff]\ncluster = 'nodes'\nadd = ['x', 'y']";
        assert_eq!(
            run_and_build_charts(diff_table, &cluster_text).len(),
            1 + ring_chart_count + flow_chart_count
        );
        assert!(
            run_and_build_charts(&format!("{diff_table}\nscheme = 'ring:vnodes=1'"), &cluster_text)
                .len()
                > ring_chart_count
        );
        assert_eq!(
            run_and_build_charts(
                &format!("{diff_table}\nscheme = 'modulo'\nkeys = 5000"),
                &cluster_text
            )
            .len(),
            1 + flow_chart_count
        );
    }
}

#[test]
fn hashes_and_size_studies_produce_default_charts() {
    assert_eq!(run_and_build_charts("[hashes]\nhash = 'java'\nkeys = 100", "").len(), 3);
    assert_eq!(run_and_build_charts("[size]\nnodes = 3\npeak = 1.5", "").len(), 1);
}

#[test]
fn series_style_is_independent_of_other_schemes() {
    let get_jump_style = |schemes: &str| {
        let ChartBody::Lines(lines) = run_and_build_charts(
            &format!("[sweep]\nscheme = {schemes}\nnodes = '2..4'\nkeys = 100\ntrials = 3"),
            "",
        )
        .remove(0)
        .body
        else {
            panic!("a sweep over `nodes` should produce a line chart")
        };
        lines.panels[0].series.iter().find(|series| series.label == "jump").unwrap().style
    };
    assert_eq!(get_jump_style("['jump', 'ring']"), get_jump_style("['maglev', 'modulo', 'jump']"));
}

#[test]
fn truncated_names_keep_the_distinguishing_substring() {
    let format_node_name =
        |node| format!("memcached-prod-eu-west-1a-{node}.cache.internal.example.com:11211");
    let figures = run_and_build_charts(
        "[balance]\ncluster = 'nodes'",
        &join_lines((0..12).map(format_node_name)),
    );
    let svg = figures[0].to_svg().unwrap();
    assert!((0..12).all(|node| svg.contains(&format!("…prod-eu-west-1a-{node}…"))), "{svg}");
}

#[test]
fn small_ring_shows_each_virtual_node_and_its_direction() {
    use ringlab::internals::chart::RingDirection::{Clockwise, Counterclockwise};
    // HAProxy has 16 points for each unit of weight, and takes the nearest in either direction.
    for (scheme, point_count, direction) in [
        ("ring:vnodes=5", 5, Some(Clockwise)),
        ("ring:vnodes=5,direction=ccw", 5, Some(Counterclockwise)),
        ("groupcache:vnodes=7", 7, Some(Clockwise)),
        ("haproxy", 16, None),
    ] {
        let table = format!("[balance]\ncluster = 'nodes'\nkeys = 'exact'\nscheme = '{scheme}'");
        let figure = run_and_build_charts(&table, "a\nb\nc\n").pop().unwrap();
        let ChartBody::Rings(rings) = figure.body else { panic!("{scheme} has no ring chart") };
        assert!(rings[0].nodes.iter().all(|node| node.points.len() == point_count), "{scheme}");
        assert_eq!(rings[0].direction, direction, "{scheme}");
    }
}
