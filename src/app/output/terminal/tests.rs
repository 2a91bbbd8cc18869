use unicode_width::UnicodeWidthStr;

use super::{Emphasis, Terminal};
use crate::app::output::findings::{format_headline, format_markdown_list};
use crate::app::output::{Summary, TextTable};

fn build_terminal(width: usize) -> Terminal {
    Terminal { width, is_interactive: true, has_emphasis: false }
}

fn build_table(rows: &[&[&str]]) -> TextTable {
    let mut table = TextTable::with_title("Title");
    for (index, heading) in rows[0].iter().enumerate() {
        table = match index {
            0 => table.add_text_column(heading, &rows[1..], |row| row[index]),
            _ => table.add_formatted_column(heading, &rows[1..], |row| row[index].into()),
        };
    }
    table
}

#[track_caller]
fn assert_fits(text: &str, width: usize) {
    assert!(text.lines().all(|line| line.width() <= width), "wider than {width}:\n{text}");
}

#[test]
fn wrapping_keeps_code_spans_and_intervals_intact() {
    let text = "Then run `ringlab tune a.conf` for a peak-to-mean load of 1.05× ±0.01 or less.";
    for width in 32..=90 {
        let wrapped = build_terminal(width).format_diagnostic("note", Emphasis::BOLD, text);
        assert_fits(&wrapped, width);
        assert_eq!(wrapped.replace("\n      ", " "), format!("note: {text}\n"));
        assert!(wrapped.contains("`ringlab tune a.conf`") && wrapped.contains("1.05× ±0.01"));
    }
}

#[test]
fn details_stay_aligned_on_a_terminal_and_nest_in_markdown() {
    let findings = [
        "Best balance",
        "  modulo  1.0×  ±0.1  one two three four five six",
        "  ring    1.3×",
        "End",
    ]
    .map(String::from);
    assert_eq!(
        build_terminal(46).format_findings(&findings),
        "Best balance\n  modulo  1.0×  ±0.1  one two three four five\n                      six\n  ring    1.3×\nEnd\n"
    );
    assert_eq!(
        format_markdown_list(&findings),
        "- Best balance\n  - modulo: 1.0× ±0.1, one two three four five six\n  - ring: 1.3×\n- End\n"
    );
    assert!(format_headline(&findings).ends_with("six; ring: 1.3×"));
}

#[test]
fn tables_fit_without_losing_required_cells() {
    let table = build_table(&[
        &["node", "share of keys", "first", "second", "third", "optional"],
        &["東京-1.us-east-1.compute.internal", "11%", "1111111", "2222222", "3333333", "x"],
        &["東京-2.us-east-1.compute.internal", "89%", "4444444", "5555555", "6666666", "y"],
    ])
    .mark_last_column_optional();
    for width in 30..=100 {
        let text = build_terminal(width).format_table(&table);
        assert_fits(&text, width);
        for cell in ["東京-1", "東京-2", ".us-east-1.compute.internal", "89%", "3333333", "5555555"]
        {
            assert!(text.contains(cell), "no {cell} at width {width}:\n{text}");
        }
        assert_eq!(text.contains(" x\n"), width >= 81, "width {width}:\n{text}");
        assert_eq!(text.contains("Omitted to fit"), width < 81, "width {width}:\n{text}");
    }
}

#[test]
fn legend_defines_only_the_columns_shown() {
    let table = build_table(&[&["node", "spilled"], &[&"n".repeat(40), "1%"]])
        .define_last_column("sent elsewhere")
        .mark_last_column_optional();
    assert!(table.to_markdown().ends_with("|\n\nspilled: sent elsewhere\n"));
    assert!(build_terminal(80).format_table(&table).ends_with("\nspilled: sent elsewhere\n"));
    // An omitted column is named by its definition.
    let narrow_text = build_terminal(45).format_table(&table);
    assert!(narrow_text.contains("width: sent elsewhere") && !narrow_text.contains("spilled"));
}

#[test]
fn long_cells_wrap_except_in_lines_to_paste() {
    let name = "n".repeat(150);
    let text = Terminal::PIPE.format_table(&build_table(&[&["", "share"], &[&name, "1%"]]));
    assert_fits(&text, 100);
    assert_eq!(text.matches('n').count(), 150);
    assert!(Terminal::PIPE.format_table(&build_table(&[&["line"], &[&name]])).contains(&name));
}

#[test]
fn bars_and_emphasis_appear_only_on_a_terminal() {
    let table = build_table(&[&["node"], &["a"], &["b"]]).add_bar_column(&[2.0, 1.0], |load| *load);
    let summary = Summary { findings: vec!["Answer".into()], tables: vec![table] };
    let text = build_terminal(80).format_summary(&summary);
    let bar_widths: Vec<_> = text.lines().map(|line| line.matches('█').count()).collect();
    assert_eq!(bar_widths[3..5], [32, 16]);
    assert!(!summary.to_terminal().contains(['█', '\x1b']) && !text.contains('\x1b'));
    let styled = Terminal { has_emphasis: true, ..build_terminal(80) }.format_summary(&summary);
    assert!(styled.ends_with("\x1b[1mAnswer\x1b[0m\n"));
}
