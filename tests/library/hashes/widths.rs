//! An external hash function is evaluated over its own range.

use ringlab::Hash;
use ringlab::study::{
    Context, ExternalHash, HashComparison, HashRow, HashSource, Hashes, Study, Verdict,
};

use crate::support::{assert_contains_all, run_study, try_run_study};

/// Returns 64 bits of the SHA-256 digests of 100,000 keys.
fn compute_digests() -> Vec<u64> {
    let sha256: Hash = "sha256".parse().unwrap();
    (0..100_000).map(|index| sha256.of(format!("user:{index}").as_bytes())).collect()
}

fn evaluate_values(values: Vec<u64>, bits: Option<u32>) -> ringlab::Result<HashRow> {
    let mut study = HashComparison::new(Hashes::new([]));
    study.external.push(ExternalHash::new("mine", bits, HashSource::Values(values)));
    Ok(study.run(Context::default())?.rows.remove(0))
}

#[test]
fn truncations_of_sha256_are_good_at_every_width() {
    let digests = compute_digests();
    for bits in [1, 3, 7, 9, 10, 11, 12, 15, 16, 24, 31, 33, 53, 63] {
        let values = digests.iter().map(|digest| digest >> (64 - bits)).collect();
        let row = evaluate_values(values, None).unwrap();
        assert_eq!((row.bits, row.key_verdict), (bits, Some(Verdict::Good)), "{row:?}");
    }
}

#[test]
fn biased_narrow_functions_are_bad() {
    let digests = compute_digests();
    type Truncation = fn(u64) -> u64;
    let cases: [(&str, u32, Truncation); 5] = [
        ("the minimum of two values", 24, |digest| (digest >> 40).min(digest & 0xff_ffff)),
        ("the low bit is 0", 31, |digest| (digest >> 33) & !1),
        ("the second bit is set in 3 of 4", 53, |digest| (digest >> 11) | ((digest & 1) << 51)),
        ("7 of 8 values are used", 8, |digest| digest % 224),
        ("a constant", 1, |_| 0),
    ];
    for (case, bits, truncate) in cases {
        let row = evaluate_values(digests.iter().copied().map(truncate).collect(), None).unwrap();
        assert_eq!((row.bits, row.key_verdict), (bits, Some(Verdict::Bad)), "{case}");
    }
}

#[test]
fn a_stated_width_replaces_the_inferred_one() {
    let values: Vec<_> = compute_digests().iter().map(|digest| digest >> 33).collect();
    let row = evaluate_values(values.clone(), Some(32)).unwrap();
    assert_eq!((row.bits, row.key_verdict), (32, Some(Verdict::Bad)));
    assert_contains_all(evaluate_values(values, Some(30)).unwrap_err(), &["`mine`", "31 bits"]);
}

#[test]
fn findings_give_the_width_and_whether_it_fills_a_ring() {
    let cases = [
        ("mine", "16777215", "mine has 24 bits, inferred from its largest value: too narrow"),
        ("mine", "0x1fffffffffffff", "mine has 53 bits, inferred from its largest value."),
        ("mine:31", "5", "mine has 31 bits, as stated: too narrow for a 32-bit ring (covers 50%)"),
    ];
    for (declaration, values, expected) in cases {
        let table = format!("[hashes]\nhash-values = '{declaration}=values'");
        let (_, result) = try_run_study(&table, &[("values", values.as_bytes())]).unwrap();
        assert_contains_all(format!("{:?}", result.get("findings")), &[expected]);
    }
}

#[test]
fn the_avalanche_noise_floor_bounds_a_cryptographic_hash() {
    let result = run_study("[hashes]\nhash = 'blake3'\nkeys = 10");
    let row = result.get("hashes").first();
    let [bias, noise_floor] =
        ["avalanche_bias", "avalanche_noise_floor"].map(|column| row.get_number(column).unwrap());
    // Python: `statistics.NormalDist().inv_cdf(1 - 0.001 / (56 * 64) / 2) / 100`
    assert!((noise_floor - 0.051371).abs() < 1e-6, "{noise_floor}");
    assert!(0.5 * noise_floor < bias && bias < noise_floor, "{bias}");
}
