//! `report.html` in a real browser. Run with `cargo test --test browser -- --ignored`.
#![cfg(unix)]

mod chromium;
#[path = "../support/process.rs"]
mod process;
#[allow(dead_code)]
#[path = "../command/support.rs"]
mod support;

use serde_json::json;

use self::chromium::Chromium;
use self::support::TestDirectory;

const SWEEP: &str = "sweep --scheme modulo --scheme ring --nodes 3,20,1000 --keys 20k --trials 5";
const WHITE: &str = "rgb(255, 255, 255)";

#[track_caller]
fn assert_no_diagnostics_or_external_requests(browser: &Chromium, case: &str) {
    let diagnostics = browser.collect_diagnostics();
    assert!(diagnostics.is_empty(), "{case}: {diagnostics:#?}");
    let urls = browser.collect_request_urls();
    assert!(matches!(urls[..], [url] if url.ends_with("report.html")), "{case}: {urls:?}");
}

#[test]
#[ignore = "needs Chromium"]
fn report_sorts_tables_shows_tooltips_and_downloads_charts() {
    let directory = TestDirectory::new();
    directory.run_ok(&format!("{SWEEP} --out out"));
    let mut browser = Chromium::start();
    browser.open_page(&directory.resolve_path("out/report.html"), 1280, "light");

    browser.click_element("#table1 th:nth-child(2) button");
    assert_eq!(
        browser.query_texts("#table1 td:nth-child(2)"),
        ["3", "3", "20", "20", "1,000", "1,000"]
    );
    // The memory column sorts by byte count, not by the number before the unit.
    browser.click_element("#table1 th:last-child button");
    browser.click_element("#table1 th:last-child button");
    let memory_cells = browser.query_texts("#table1 td:last-child");
    assert!(
        memory_cells[0].ends_with(" MB") && memory_cells[5].ends_with(" B"),
        "{memory_cells:?}"
    );

    let schemes = browser.query_texts("#table1 td:first-child");
    let node_counts = browser.query_texts("#table1 td:nth-child(2)");
    let row_index = (0..6)
        .find(|&row_index| {
            schemes[row_index] == "ring, 160 vnodes" && node_counts[row_index] == "20"
        })
        .unwrap();
    let peak = browser.query_texts("#table1 td:nth-child(4)").remove(row_index);
    browser.hover_element("#chart0-0 [data-tip^='ring'][data-tip$='Nodes: 20']");
    assert_eq!(browser.evaluate_expression("document.getElementById('tip').hidden"), false);
    let tooltip = browser.query_texts("#tip").concat();
    assert!(
        tooltip.contains(&format!("ring, 160 vnodes: {peak}\n95% confidence interval")),
        "{tooltip}"
    );
    assert_no_diagnostics_or_external_requests(&browser, "sweep report");

    let download_params = json!({"behavior": "allow", "downloadPath": directory.resolve_path("saved"), "eventsEnabled": true});
    browser.call_method("Browser.setDownloadBehavior", download_params);
    browser.click_element("figure > button");
    browser.wait_for_event(|event| {
        event["method"] == "Browser.downloadProgress" && event["params"]["state"] == "completed"
    });
    let count_elements = |name: &str| directory.read_file(name).matches('<').count();
    assert_eq!(count_elements("saved/peak.svg"), count_elements("out/peak.svg"));
    browser.open_page(&directory.resolve_path("saved/peak.svg"), 1280, "light");
    assert_eq!(browser.query_texts("text")[0], "Peak-to-mean load");
}

#[test]
#[ignore = "needs Chromium"]
fn report_adapts_to_viewport_color_scheme_and_disabled_scripts() {
    let directory = TestDirectory::new();
    directory.run_ok(&format!("{SWEEP} --out auto"));
    directory.run_ok(&format!("{SWEEP} --out dark --theme dark"));
    let mut browser = Chromium::start();
    let get_background_color = |browser: &mut Chromium| {
        let page_color =
            browser.evaluate_expression("getComputedStyle(document.body).backgroundColor");
        assert_eq!(
            page_color,
            browser.evaluate_expression(
                "getComputedStyle(document.querySelector('.chart rect')).fill"
            )
        );
        page_color
    };
    for width in [390, 1280] {
        for color_scheme in ["light", "dark"] {
            let case = format!("width {width}, {color_scheme}");
            browser.open_page(&directory.resolve_path("auto/report.html"), width, color_scheme);
            assert_eq!(
                get_background_color(&mut browser) == WHITE,
                color_scheme == "light",
                "{case}"
            );
            let scroll_width = browser.evaluate_expression("document.documentElement.scrollWidth");
            assert!(scroll_width.as_u64().unwrap() <= width.into(), "{case}");
            let is_narrow_visible =
                browser.evaluate_expression("document.querySelector('.narrow').checkVisibility()");
            assert_eq!(is_narrow_visible, width == 390, "{case}");
            assert_no_diagnostics_or_external_requests(&browser, &case);
        }
    }
    browser.open_page(&directory.resolve_path("dark/report.html"), 1280, "light");
    assert_ne!(get_background_color(&mut browser), WHITE);
    browser.call_method("Emulation.setEmulatedMedia", json!({"media": "print"}));
    assert_eq!(get_background_color(&mut browser), WHITE);

    browser.call_method("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    browser.open_page(&directory.resolve_path("auto/report.html"), 1280, "light");
    assert!(browser.query_texts("button").is_empty());
    assert_eq!(browser.query_texts("#table1 tbody tr").len(), 6);
    assert!(browser.query_texts(".tips title")[0].starts_with("modulo: 1.0"));
}

#[test]
#[ignore = "needs Chromium"]
fn html_in_names_is_escaped() {
    let names = [
        "</script x=",
        "<img src=x onerror=x=1",
        "\"' onclick='x",
        "</svg ><b x=&lt;",
        "a<!--<b>b",
    ];
    let title = "</title><script>console.log(1)</script>";
    let directory = TestDirectory::new();
    let mut csv_writer = csv::Writer::from_path(directory.resolve_path("odd.csv")).unwrap();
    csv_writer.write_record(["name", "zone"]).unwrap();
    for (index, name) in names.iter().enumerate() {
        csv_writer.write_record([name, names[index % 2]]).unwrap();
    }
    csv_writer.flush().unwrap();
    let text_settings = format!("title = '{title}'\nanswer = '{title}'\ndescription = '{title}'");
    directory.write_file(
        "odd.toml",
        format!("{text_settings}\n[balance]\ncluster = 'odd.csv'\nscheme = 'ring:vnodes=2'"),
    );
    directory.run_ok("run odd.toml --out out");

    let mut browser = Chromium::start();
    browser.open_page(&directory.resolve_path("out/odd/report.html"), 1280, "light");
    assert_eq!(
        browser.query_texts("head title, h1, .answer"),
        [title, title, &format!("Author's note: {title}")]
    );
    assert_eq!(browser.query_texts("#table0 td:first-child"), names);
    let labels = browser.query_texts("#chart0-0 text");
    assert!(names.iter().all(|name| labels.iter().any(|label| label == name)), "{labels:?}");
    browser.hover_element("#chart0-0 .tips rect");
    assert!(browser.query_texts("#tip")[0].contains(names[0]));
    assert!(browser.query_texts("b, img, [onclick]").is_empty());
    assert_eq!(browser.query_texts("script").len(), 1);
    assert_no_diagnostics_or_external_requests(&browser, "balance report");

    browser.open_page(&directory.resolve_path("out/gallery.html"), 1280, "light");
    assert_eq!(browser.query_texts("h2, p"), [title, &format!("Author's note: {title}")]);
    assert_eq!(browser.evaluate_expression("document.images[0].naturalWidth"), 760);
    assert!(browser.query_texts("script").is_empty() && browser.collect_diagnostics().is_empty());
}
