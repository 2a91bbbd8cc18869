//! Key files in each `KeyFormat`, compressed and uncompressed.

use std::io::Write;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::support::{
    JsonResult, assert_case_contains_all, assert_case_near, get_summary_value, join_lines,
    try_run_study,
};

fn try_run_balance(name: &str, keys: &[u8], settings: &str) -> Result<JsonResult, String> {
    let table = format!("[balance]\ncluster = 'nodes'\nkey-file = '{name}'\ntop = 10\n{settings}");
    try_run_study(&table, &[("nodes", b"a\nb\nc"), (name, keys)]).map(|(_, result)| result)
}

fn format_top_keys(keys: &[u8], settings: &str) -> String {
    let result = try_run_balance("keys", keys, settings).unwrap();
    result
        .get("top_keys")
        .rows()
        .map(|row| format!("[{}]{}", row.get_text("key"), row.get("weight")))
        .collect()
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn compress_zstd(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Fastest)
}

#[test]
fn every_format_yields_the_same_keys() {
    const EXPECTED_TOP_KEYS: &str = "[ a,b ]3[\\xff]2[z]1";
    let (first, second) = (&b" a,b \n\xff\n a,"[..], &b"b \n\xff\n a,b \nz\n"[..]);
    let skippable_frame = b"\x50\x2a\x4d\x18\x02\0\0\0..";
    let uncompressed = [first, second].concat();
    let files = [
        compress_gzip(&uncompressed),
        [compress_gzip(first), compress_gzip(second)].concat(),
        compress_zstd(&uncompressed),
        [&skippable_frame[..], &compress_zstd(first), &compress_zstd(second)].concat(),
        uncompressed,
    ];
    for (index, file) in files.into_iter().enumerate() {
        assert_eq!(format_top_keys(&file, ""), EXPECTED_TOP_KEYS, "file {index}");
    }
    assert_eq!(
        format_top_keys(b"\xef\xbb\xbf a,b \r\n\r\n\xff\r\n a,b \r\n\xff\r\n a,b \r\nz", ""),
        EXPECTED_TOP_KEYS
    );
    assert_eq!(
        format_top_keys(
            b"      3  a,b \n      2 \xff\n      4 \n      1 z\n",
            "key-format = 'counts'"
        ),
        EXPECTED_TOP_KEYS
    );
    let dump = b"key=%20a%2Cb%20 exp=-1 size=3\r\nkey=%FF exp=-1 size=2\nkey=z exp=-1 size=1\nkey=z exp=-1 size=1\nEND\r\n";
    assert_eq!(
        format_top_keys(dump, "key-format = 'metadump'\nweight-column = 'size'"),
        EXPECTED_TOP_KEYS
    );
    let named_column_settings = "key-format = 'csv'\nweight-column = 'hits'";
    assert_eq!(
        format_top_keys(
            b"db,hits,key\r\n0,3,\" a,b \"\r\n0,2,\xff\r\n,,\r\n0,1,z",
            named_column_settings
        ),
        EXPECTED_TOP_KEYS
    );
    assert_eq!(
        format_top_keys(
            b"Report\n\nKey;Hits\n a,b ;1,5\n\xff;2\n a,b ;1,5\nz;1\n",
            named_column_settings
        ),
        EXPECTED_TOP_KEYS
    );
    assert_eq!(
        format_top_keys(
            b"0,\" a,b \",3\n0,\xff,2\n0,z,1\n",
            "key-format = 'csv'\nkey-column = 2\nweight-column = 3"
        ),
        EXPECTED_TOP_KEYS
    );
}

#[test]
fn duplicate_weights_are_summed_unless_distinct_is_set() {
    assert_eq!(format_top_keys(b"a\nb\na\n", "distinct = true"), "[a]1[b]1");
    assert_eq!(
        format_top_keys(b"      5 a\n      1 b\n", "key-format = 'counts'\ndistinct = true"),
        "[a]1[b]1"
    );
}

#[test]
fn large_key_set_is_deduplicated_and_the_top_key_is_found() {
    // Key i occurs once, plus once for each index whose integer square root is i.
    let keys = join_lines(
        (0..700_000_u64).flat_map(|index| [index, index.isqrt()]).map(|index| format!("k{index}")),
    );
    let result = try_run_balance("keys", keys.as_bytes(), "scheme = 'ring:hash=crc16'").unwrap();
    assert_eq!(get_summary_value(&result, "keys"), 700_000.0);
    let top_key = result.get("top_keys").first();
    assert_eq!((top_key.get_text("key"), top_key.get_number("weight")), ("k835", Some(1672.0)));
}

#[test]
fn weights_keep_f64_precision_and_ties_keep_input_order() {
    // Neither 2^24 + 1 nor 0.1 is exactly representable in `f32`.
    let rows = join_lines((0..500).map(|index| format!("k{index},2")));
    let keys = format!("key,size\n{rows}\nbig,16777216\nbig,1\nk7,0.1\n");
    let top_keys = format_top_keys(keys.as_bytes(), "key-format = 'csv'\nweight-column = 'size'");
    assert_eq!(top_keys, "[big]16777217[k7]2.1[k0]2[k1]2[k2]2[k3]2[k4]2[k5]2[k6]2[k8]2");
}

#[test]
fn bounded_loads_assigns_keys_in_file_order() {
    let keys = join_lines((0..3000).map(|index| format!("user:{index}")));
    let run_diff = |key_settings: &str| {
        let table = format!(
            "[diff]\ncluster = 'nodes'\nscheme = 'bounded:factor=1'\nadd = 'd'\n{key_settings}"
        );
        try_run_study(&table, &[("nodes", b"a\nb\nc"), ("keys", keys.as_bytes())]).unwrap().1
    };
    assert_eq!(run_diff("key-file = 'keys'").get("flows"), run_diff("keys = 3000").get("flows"));
}

#[test]
fn ambiguous_key_file_is_rejected() {
    let cases: [(&[u8], &str, &str); 5] = [
        (b"type, key\nhash, a\n", "key-format = 'csv'", "spaces beside the separators"),
        (b"hash, a\n", "key-format = 'csv'\nkey-column = 2", "spaces beside the separators"),
        (b"type,key\rhash,a\r", "key-format = 'csv'", "lone CR"),
        (b"      2 a\r      3 b\r", "key-format = 'counts'", "lone CR"),
        (b"key=a size=1\rkey=b size=1\r", "key-format = 'metadump'", "lone CR"),
    ];
    for (keys, settings, expected_error) in cases {
        assert_case_contains_all(
            keys.escape_ascii(),
            try_run_balance("keys", keys, settings).unwrap_err(),
            &[expected_error],
        );
    }
    assert_eq!(
        format_top_keys(b"key, size\na, 2\n", "key-format = 'csv'\nweight-column = 'size'"),
        "[a]2"
    );
    assert_eq!(format_top_keys(b"      2 a\n  \n", "key-format = 'counts'"), "[a]2");
}

#[test]
fn noise_counts_a_hash_tag_as_one_key() {
    // The tag `a` covers 3 of the 5 keys: `a`, `{a}1` and `x{a}`.
    for (keys, concentration) in
        [(&b"a\nb\n{a}1\nx{a}\n{}c\n"[..], 11.0 / 25.0), (b"a\nb\n{a}1\n{a}1\n", 10.0 / 16.0)]
    {
        assert_case_near(
            keys.escape_ascii(),
            get_summary_value(
                &try_run_balance("keys", keys, "scheme = 'redis'").unwrap(),
                "noise_cv",
            ),
            (2.0_f64 * concentration).sqrt(),
            1e-12,
        );
    }
}

#[test]
fn other_formats_are_rejected_unless_lines_is_explicit() {
    let cases: [(&str, &[u8], &str); 4] = [
        ("keys", b"     17 a\n12000345 b\n", "counts"),
        ("keys", b"key=a exp=-1 size=3\n", "metadump"),
        ("keys", b"database,type,key\n0,hash,a\n", "csv"),
        ("keys.CSV.gz", b"a\n", "csv"),
    ];
    for (name, keys, format) in cases {
        assert_case_contains_all(
            format_args!("{name}, {format}"),
            try_run_balance(name, keys, "").unwrap_err(),
            &[name, &format!("--key-format {format}")],
        );
        assert!(try_run_balance(name, keys, "key-format = 'lines'").is_ok(), "{name}, {format}");
    }
    assert_eq!(format_top_keys(b"geo:12,40\n2024 report\n", ""), "[geo:12,40]1[2024 report]1");
}

#[test]
fn corrupt_input_is_reported_with_file_and_line() {
    let key_lines = join_lines((0..50_000).map(|index| format!("key-{index}")));
    let truncate_archive =
        |mut archive: Vec<u8>| archive.drain(..archive.len() - 3).collect::<Vec<_>>();
    let cases: [(Vec<u8>, &str, [&str; 2]); 9] = [
        (truncate_archive(compress_gzip(key_lines.as_bytes())), "", ["line ", "truncated"]),
        (truncate_archive(compress_zstd(key_lines.as_bytes())), "", ["line ", "truncated"]),
        (b"\n\r\n".into(), "", ["no keys", ""]),
        ([&b"a\n"[..], &vec![b'x'; (1 << 20) + 1]].concat(), "", ["line 2", "1 MiB"]),
        (b"      1 a\nb\n".into(), "key-format = 'counts'", ["line 2", "count"]),
        (
            b"key,n\r\na,1\r\n\r\nb,-2\r\n".into(),
            "key-format = 'csv'\nweight-column = 'n'",
            ["line 4", "negative"],
        ),
        (b"n,key\n1,\"a\n2,b\n".into(), "key-format = 'csv'", ["line 2", "quote"]),
        (b"n,key\n1,a,b\n".into(), "key-format = 'csv'", ["line 2", "cells"]),
        (b"id,size\n1,2\n".into(), "key-format = 'csv'", ["--key-column", "id, size"]),
    ];
    for (index, (keys, settings, [location, expected_error])) in cases.into_iter().enumerate() {
        assert_case_contains_all(
            index,
            try_run_balance("dump", &keys, settings).unwrap_err(),
            &["dump", location, expected_error],
        );
    }
    assert!(try_run_balance("dump", &[&vec![b'x'; 1 << 20][..], b"\r\n"].concat(), "").is_ok());
}

#[test]
fn reading_a_file_reports_progress_until_eof() {
    use std::sync::Mutex;

    use ringlab::keys::{KeyFiles, KeySource};
    use ringlab::study::{Balance, Context, Progress, Study};

    use crate::support::{build_cluster, parse_scheme};

    /// Records the remaining work after each progress callback.
    struct ProgressRecorder(Mutex<Vec<f64>>);
    impl Progress for ProgressRecorder {
        fn expect(&self, work: f64) {
            self.advance(-work);
        }
        fn advance(&self, work: f64) {
            let mut remaining_work = self.0.lock().unwrap();
            let before = remaining_work[remaining_work.len() - 1];
            remaining_work.push(before - work);
        }
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    let keys: String = (0..300_000).map(|index| format!("key:{index}\n")).collect();
    std::fs::write(&file, &keys).unwrap();
    let files = KeyFiles { paths: vec![file.path().into()], ..KeyFiles::default() };
    let keys = Some(KeySource::Files(files));
    let progress = ProgressRecorder(Mutex::new(vec![0.0]));
    let balance = Balance { keys, ..Balance::new(parse_scheme("modulo"), build_cluster(3)) };
    balance.run(Context { seed: 0, progress: &progress }).unwrap();
    let remaining_work = progress.0.into_inner().unwrap();
    let max_work = remaining_work.iter().copied().fold(0.0, f64::max);
    let intermediate_samples = remaining_work
        .iter()
        .filter(|&&remaining_work| (0.1 * max_work..0.9 * max_work).contains(&remaining_work));
    assert!(
        intermediate_samples.count() > 5 && remaining_work[remaining_work.len() - 1].abs() < 1.0,
        "{remaining_work:?}"
    );
}
