//! Hash values and hash quality verdicts.

mod widths;

use ringlab::Hash;

use ringlab::texts::TextBlock;

use crate::support::{
    JsonResult, assert_case_contains_all, assert_contains_all, assert_near, resolve_project_path,
    run_study, try_run_study,
};

#[test]
fn single_and_batch_hashes_match_recorded_values() {
    let mut checked_names = std::collections::BTreeSet::new();
    for record in
        csv::Reader::from_path(resolve_project_path("tests/vectors/hashes.csv")).unwrap().records()
    {
        let record = record.unwrap();
        let (hash, key, hex) = (record[0].parse::<Hash>().unwrap(), &record[1], &record[2]);
        let expected = match hex.len() {
            ..=16 => u64::from_str_radix(hex, 16).unwrap(),
            _ => u64::from_str_radix(&hex[..16], 16).unwrap().swap_bytes(),
        };
        let mut batch_values = [0; 2];
        hash.of_each(TextBlock::from_iter(["other", key]).texts(), 64, &mut batch_values);
        assert_eq!([hash.of(key.as_bytes()), batch_values[1]], [expected; 2], "{hash} of {key:?}");
        checked_names.insert(record[0].to_owned());
    }
    let unchecked_names: Vec<_> =
        Hash::all().iter().map(Hash::name).filter(|name| !checked_names.contains(*name)).collect();
    assert!(unchecked_names.is_empty(), "no recorded values for {unchecked_names:?}");
}

fn evaluate_hashes(hashes: &str, seed: u64) -> JsonResult {
    run_study(&format!("[hashes]\nhash = '{hashes}'\nkeys = '50k'\nseed = {seed}"))
}

#[test]
fn good_hashes_pass_on_every_key_set_and_seed() {
    for seed in 0..8 {
        for row in
            evaluate_hashes("murmur3_32,murmur3_128,xxh3,md5,rapidhash", seed).get("hashes").rows()
        {
            assert_eq!(row.get_text("verdict"), "good", "seed {seed}: {row:?}");
        }
    }
}

#[test]
fn weak_hashes_fail_on_sequential_keys_with_specific_reasons() {
    let reasons = [
        ("fnv1a_32", "of a ring with its points"),
        ("fnv1a_64", "along a 64-bit ring"),
        ("java", "along a 32-bit ring"),
        ("djb2", "along a 32-bit ring"),
        ("crc16", "of a ring's points collide"),
    ];
    for (seed, (hash, reason)) in (0..).zip(reasons) {
        let result = evaluate_hashes(hash, seed);
        let row = result.get("hashes").first();
        assert_eq!(
            (row.get_text("key_set"), row.get_text("verdict") == "good"),
            ("sequential", false),
            "{hash}"
        );
        assert_case_contains_all(hash, row.get_text("reason"), &[reason]);
    }
}

#[test]
fn keys_and_points_have_separate_verdicts() {
    let result = run_study(
        "[hashes]\nhash = 'crc32,java'\nkeys = '20k'\nkey-template = ['{uuid}', 'k{i:08}']",
    );
    let verdicts = result.get("hashes").rows().map(|row| {
        ["key_set", "key_verdict", "point_verdict", "verdict"].map(|column| row.get_text(column))
    });
    let verdicts: Vec<_> = verdicts.collect();
    assert_eq!(verdicts[0], ["{uuid}", "good", "bad", "bad"]);
    assert_eq!(verdicts[3], ["k{i:08}", "bad", "bad", "bad"]);
    // With `keys = 20` the sample is too small to test, so `key_verdict` is null.
    assert!(
        run_study("[hashes]\nhash = 'java'\nkeys = 20")
            .get("hashes")
            .first()
            .get("key_verdict")
            .is_null()
    );
}

#[test]
fn external_hash_is_evaluated_from_its_values() {
    let evaluate_values = |values: String| {
        try_run_study("[hashes]\nhash-values = 'mine=values'", &[("values", values.as_bytes())])
    };
    let format_values = |format_value: fn(u64) -> String| {
        (0..30_000_u64).map(|key| format_value(Hash::default().of(&key.to_le_bytes()))).collect()
    };
    type ValueFormatter = fn(u64) -> String;
    let cases: [(ValueFormatter, f64, &str); 3] = [
        (|value| format!("{}\r\n", value as u32), 32.0, "good"),
        (|value| format!("{value:#x}\n"), 64.0, "good"),
        (|value| format!("{}\n", value as u32 & !1), 32.0, "bad"),
    ];
    for (format_value, bits, verdict) in cases {
        let (_, result) = evaluate_values(format_values(format_value)).unwrap();
        let row = result.get("hashes").rows().next_back().unwrap();
        assert_eq!(
            (row.get_number("bits"), row.get_text("key_verdict"), row.get_text("point_verdict")),
            (Some(bits), verdict, ""),
            "{bits} bits, {verdict}"
        );
        assert_eq!(result.get("hashes").rows().len(), 1, "{bits} bits, {verdict}");
    }
    assert_contains_all(
        evaluate_values("1\n-2\n".into()).unwrap_err(),
        &["values", "line 2", "unsigned"],
    );
}

#[test]
fn collision_count_is_keys_minus_distinct_values() {
    // `Aa` and `BB` collide under Java's hash, so these 6 distinct keys have 3 hash values.
    let keys = b"AaAa\nAaBB\nBBAa\nBBBB\nother\nlast\nother\n";
    let (_, result) =
        try_run_study("[hashes]\nhash = 'java'\nkey-file = 'keys'", &[("keys", keys)]).unwrap();
    let row = result.get("hashes").first();
    assert_eq!([row.get_number("keys"), row.get_number("collisions")], [Some(6.0), Some(3.0)]);
}

#[test]
fn avalanche_bias_is_1_for_crc32_and_near_0_for_sha256() {
    let result = evaluate_hashes("crc32,sha256", 0);
    let get_avalanche_bias = |hash| {
        result
            .get("hashes")
            .rows()
            .find(|row| row.get_text("hash") == hash)
            .unwrap()
            .get_number("avalanche_bias")
    };
    assert_eq!(get_avalanche_bias("crc32"), Some(1.0));
    assert_near(get_avalanche_bias("sha256").unwrap(), 0.0, 0.05);
}

#[test]
fn the_default_keys_and_names_vary_with_the_seed() {
    let (first, second) = (evaluate_hashes("xxh3", 1), evaluate_hashes("xxh3", 2));
    for (first_row, second_row) in first.get("hashes").rows().zip(second.get("hashes").rows()) {
        assert_ne!(
            first_row.get("modulo_prime_p"),
            second_row.get("modulo_prime_p"),
            "{first_row:?}"
        );
        assert_ne!(first_row.get("points_cv"), second_row.get("points_cv"), "{first_row:?}");
    }
}
