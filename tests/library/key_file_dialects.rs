//! CSV delimiters and archive variants of key files.

use std::io::Write;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::support::{assert_case_contains_all, assert_contains_all, try_run_study};

const FIRST_COLUMN: &str = "key-format = 'csv'\nkey-column = 1";

/// Returns the distinct keys of the file `contents`, separated by `|`.
fn read_keys(contents: &[u8], settings: &str) -> Result<String, String> {
    let table = format!("[balance]\ncluster = 'nodes'\nkey-file = 'keys'\ntop = 10\n{settings}");
    let (_, result) = try_run_study(&table, &[("nodes", b"a\nb"), ("keys", contents)])?;
    let keys: Vec<_> = result.get("top_keys").rows().map(|row| row.get_text("key")).collect();
    Ok(keys.join("|"))
}

#[test]
fn ambiguous_delimiter_is_rejected() {
    for contents in
        ["a;b;1,5\na;b;2,7\n", "a;1,5\nb;2,7\n", "a\tb,c\nd\te,f\n", "Report\na;1\nb;2\nc;3\n"]
    {
        let error = read_keys(contents.as_bytes(), FIRST_COLUMN).unwrap_err();
        assert_case_contains_all(contents, error, &["keys", "line 1", "ambiguous", "`sep=;`"]);
    }
}

#[test]
fn delimiter_is_taken_from_the_rows_the_header_or_a_sep_line() {
    for (contents, settings, expected_keys) in [
        ("sep=;\r\na;b;1,5\r\nc;b;2,7\r\n", FIRST_COLUMN, "a|c"),
        ("sep=,\na;b;1,5\na;b;2,7\n", FIRST_COLUMN, "a;b;1|a;b;2"),
        ("a,b,c;1\nd;2\n", FIRST_COLUMN, "a,b,c|d"),
        ("\"a;b\",1\n\"c;d\",2\n", FIRST_COLUMN, "a;b|c;d"),
        ("a;b\nc\nd\n", FIRST_COLUMN, "a;b|c|d"),
        ("key;size, in bytes, total\na;1\n", "key-format = 'csv'", "a"),
    ] {
        assert_eq!(read_keys(contents.as_bytes(), settings).unwrap(), expected_keys, "{contents}");
    }
}

#[test]
fn zero_bytes_after_a_gzip_member_are_padding() {
    let compress = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    for padding_len in [1, 512, 20_000] {
        let padding = vec![0; padding_len];
        let archive = [compress("a\n"), compress("b\n"), padding].concat();
        assert_eq!(read_keys(&archive, "").unwrap(), "a|b", "{padding_len}");
        let error = read_keys(&[&archive[..], b"trailing text"].concat(), "").unwrap_err();
        assert_case_contains_all(padding_len, error, &["corrupt"]);
    }
}

#[test]
fn zstd_window_above_the_limit_is_not_reported_as_corruption() {
    let mut archive = compress_to_vec(&b"a\n"[..], CompressionLevel::Fastest);
    // RFC 8878, section 3.1.1.1.2: the top 5 bits of this byte are log2(window size) - 10.
    archive[5] = (30 - 10) << 3;
    let error = read_keys(&archive, "").unwrap_err();
    assert_contains_all(&error, &["window of 1024 MiB", "limit of 128 MiB", "zstd -d --long"]);
    assert!(!error.contains("corrupt"), "{error}");
}

#[test]
fn whitespace_padding_is_not_silently_part_of_the_keys() {
    assert_eq!(read_keys(b"a\n \t\nb \n", "").unwrap(), "a|b ");
    assert_eq!(read_keys(b"a \n \nb \n", "key-format = 'lines'").unwrap(), "a | |b ");
    for (contents, settings) in
        [("user:1 \nuser:2\t\n", ""), ("   2 a \n   1 b \n", "key-format = 'counts'")]
    {
        let error = read_keys(contents.as_bytes(), settings).unwrap_err();
        assert_case_contains_all(contents, error, &["ends in whitespace"]);
    }
}
