//! Styles, chart options and report contents.

use crate::support::{TestDirectory, resolve_project_path};

const SWEEP: &str =
    "[sweep]\nscheme = ['modulo', 'ring']\nnodes = [3, 9, 27]\nkeys = 5000\ntrials = 4\n";
const DARK_BACKGROUND: &str = r##"fill="#14181D""##;

/// Creates a directory with the experiment file `test.toml`, whose output is `results/test`.
fn create_experiment_directory(experiment: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write_file("test.toml", format!("title = 'Test'\n{experiment}"));
    directory
}

/// Returns the text content of `svg`, joined into one line.
fn extract_svg_text(svg: &str) -> String {
    svg.lines().filter(|line| !line.starts_with('<')).collect::<Vec<_>>().join(" ")
}

#[test]
fn plot_restyles_both_result_formats_without_input_files() {
    let directory = TestDirectory::new();
    directory.copy_directory(&resolve_project_path("tests/stored/format-1/balance"), "lone/old");
    directory.run_ok("balance nutcracker.yml --key-file keys.txt --out lone/new");
    std::fs::remove_file(directory.resolve_path("keys.txt")).unwrap();
    for result_directory in ["lone/old", "lone/new"] {
        let read_result_file =
            |name: &str| directory.read_file(&format!("{result_directory}/{name}"));
        let nodes_csv = read_result_file("nodes.csv");
        let styled_settings =
            read_result_file("experiment.toml") + "\n[style]\ncolors = { twemproxy = '#0b5fff' }\n";
        directory.write_file(&format!("{result_directory}/experiment.toml"), styled_settings);
        directory.run_ok(&format!("plot {result_directory} --theme dark"));
        assert!(
            read_result_file("load.svg").contains("#0B5FFF")
                && read_result_file("load.svg").contains(DARK_BACKGROUND),
            "{result_directory}"
        );
        assert!(
            read_result_file("report.html").contains("ringlab run experiment.toml --theme dark"),
            "{result_directory}"
        );
        directory.run_ok(&format!("plot {result_directory}"));
        assert!(!read_result_file("load.svg").contains(DARK_BACKGROUND), "{result_directory}");
        assert_eq!(read_result_file("nodes.csv"), nodes_csv, "{result_directory}");
    }
}

#[test]
fn style_and_chart_options_are_rendered_and_saved() {
    let directory = create_experiment_directory(&format!(
        "answer = 'Yes.'\n{SWEEP}[style]\ntheme = 'dark'\ncolors = {{ 'ring, 160 vnodes' = '#05f' }}\n\
         [[chart]]\nname = 'c'\nx = 'nodes'\ny = 'moved_fraction'\nx-title = 'Caches'\ny-title = 'Misses'\n\
         x-max = 9\ny-max = '40%'\ntarget = '15%'\ntarget-label = 'budget'"
    ));
    directory.run_ok("run test.toml");
    let svg = directory.read_file("results/test/c.svg");
    assert!(svg.contains("#0055FF") && svg.contains(DARK_BACKGROUND));
    let chart_text = extract_svg_text(&svg);
    for part in ["Caches", "Misses", "budget: 15%", "40%", "beyond the limits"] {
        assert!(chart_text.contains(part), "{part}: {chart_text}");
    }
    let html = directory.read_file("results/test/report.html");
    assert!(html.contains("Caches: 9") && !html.contains("Caches: 27"));
    assert!(
        directory
            .read_file("results/test/report.md")
            .starts_with("# Test\n\n> **Author's note:** Yes.\n")
    );
    directory.run_ok("run results/test/experiment.toml --out again");
    assert_eq!(directory.read_file("again/experiment/report.html"), html);
}

#[test]
fn invalid_styles_and_axis_limits_are_reported() {
    let chart = "[[chart]]\nx = 'nodes'\ny = 'load_cv'\n";
    for (table, expected_error) in [
        ("[style]\ncolors.ring = 'red;}'".into(), "is not a colour"),
        ("[style]\ntheme = 'blue'".into(), "`light` or `dark`"),
        ("[style]\ncolors.rnig = '#000'".into(), "rnig"),
        (format!("{chart}y-min = 2\ny-max = 1"), "y-max must be above"),
        (format!("{chart}y-min = 0\ny-scale = 'log'"), "greater than 0 on a log scale"),
        (format!("{chart}target = nan"), "invalid axis value"),
        (format!("{chart}target = 2\ny-max = 1"), "between y-min and y-max"),
        (format!("{chart}x-min = 100"), "is empty"),
        ("[[chart]]\nx = 'scheme'\ny = 'load_cv'\ny-min = 0.1".into(), "must be 0 in a bar chart"),
    ] {
        create_experiment_directory(&format!("{SWEEP}{table}"))
            .assert_fails("run test.toml", &[expected_error]);
    }
}

#[test]
fn overlapping_series_are_noted_and_all_zero_panels_are_omitted() {
    let directory = create_experiment_directory(
        "[sweep]\nscheme = ['modulo', 'jump', 'anchor']\nnodes = [3, 4, 5]\nkeys = '1M'\ntrials = 2\n\
         [[chart]]\nname = 'moved'\nx = 'nodes'\ny = 'moved_fraction'\n\
         [[chart]]\nname = 'needless'\nx = 'nodes'\ny = 'needless_fraction'\npanel = 'scheme'",
    );
    directory.run_ok("run test.toml");
    let read_chart_text =
        |name: &str| extract_svg_text(&directory.read_file(&format!("results/test/{name}.svg")));
    assert!(read_chart_text("moved").contains("At this scale, jump and anchor coincide."));
    assert!(read_chart_text("needless").contains("Always 0, and not drawn: jump, anchor."));
}

#[test]
fn keys_in_the_ring_diagram_match_locate() {
    let directory = TestDirectory::new();
    directory.write_file("three.txt", "a\nb\nc\n");
    for scheme in ["ring:vnodes=1", "ring", "ring:vnodes=3,bits=64", "ring:hash=md5,bits=32"] {
        directory.run_ok(&format!("balance three.txt --scheme {scheme} --out out"));
        let html = directory.read_file("out/report.html");
        let tooltips = html.split("<title>").filter_map(|rest| rest.split_once("</title>"));
        let keys: Vec<_> =
            tooltips.filter_map(|(tooltip, _)| tooltip.split_once(" is on ")).collect();
        assert_eq!(keys.len(), 12, "{scheme}: expected 6 keys in each of 2 layouts");
        for (key, node) in &keys[..6] {
            let locate_stdout =
                directory.run_ok(&format!("locate three.txt {key} --scheme {scheme}"));
            assert_eq!(locate_stdout, format!("{node}\t{key}\n"), "{scheme}");
        }
    }
}

#[test]
fn exact_share_is_reported_with_the_sampled_load() {
    let directory = TestDirectory::new();
    let exact = directory.run_json("balance nutcracker.yml");
    let sampled = directory.run_json("balance nutcracker.yml --key-file keys.txt");
    assert!(exact["nodes"][0]["exact_share"].is_null());
    assert_eq!(sampled["nodes"][0]["exact_share"], exact["nodes"][0]["share"]);
    assert_ne!(sampled["nodes"][0]["exact_share"], sampled["nodes"][0]["share"]);
}

#[test]
fn large_cluster_has_one_chart_and_omits_uniform_flows() {
    let directory = TestDirectory::new();
    directory.write_file("many.txt", (0..60).map(|node| format!("n{node}\n")).collect::<String>());
    let stdout = directory.run_ok("diff many.txt --scheme jump --add x --keys 100k --out out");
    assert!(!stdout.contains("largest"), "{stdout}");
    directory.run_ok("diff many.txt --scheme ring --add x --out out");
    let charts: Vec<_> =
        directory.read_files("out").into_keys().filter(|name| name.ends_with(".svg")).collect();
    assert_eq!(charts, ["load.svg"]);
    assert!(directory.read_file("out/load.svg").contains("1 new node"));
}

#[test]
fn report_starts_with_the_deviation_from_published_values() {
    // Modulo's exact shares on 4 nodes are equal, so its peak-to-mean load is 1.
    let directory = create_experiment_directory(
        "[sweep]\nscheme = 'modulo'\nnodes = 4\nkeys = 'exact'\n\
         [[published]]\nsource = 's'\nvalues = { peak_to_mean = 1.5, min_to_mean = 1 }",
    );
    let stdout = directory.run_ok("run test.toml");
    let expected_summary = "ringlab differs by up to 33.4% from the 2 published figures.\n    Largest difference: peak_to_mean";
    assert!(stdout.starts_with(&format!("Test\n  {expected_summary}")), "{stdout}");
}
