//! Generated keys: their text and their weights.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use crate::process::capture_output;
use crate::support::{
    assert_case_contains_all, assert_case_near, assert_contains_all, assert_near, get_column,
    get_summary_value, resolve_project_path, run_on_cluster, try_run_study,
};

fn generate_keys(template: &str, key_count: u64) -> Vec<Vec<u8>> {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ringlab"));
    command.arg("locate").arg(resolve_project_path("examples/data/nodes.txt"));
    // A binary key may contain a line feed, so each key ends with the delimiter `<end>`.
    command.args([format!("--key-template={template}<end>"), format!("--keys={key_count}")]);
    let stdout = capture_output(&mut command).stdout;
    let mut keys = Vec::new();
    let mut start = 0;
    for end in memchr::memmem::find_iter(&stdout, b"<end>\n") {
        keys.push(stdout[start + "cache-1\t".len()..end].to_vec());
        start = end + "<end>\n".len();
    }
    assert_eq!(keys.len() as u64, key_count);
    keys
}

#[test]
fn counters_match_std_formatting_at_every_digit_count() {
    for (index, key) in generate_keys("{{é{i}}}/{i}:{le64}", 101_234).into_iter().enumerate() {
        assert_eq!(
            key,
            [format!("{{é{index}}}/{index}:").as_bytes(), &(index as u64).to_le_bytes()].concat(),
            "index {index}"
        );
    }
}

#[test]
fn counters_pad_and_wrap() {
    for (index, key) in generate_keys("{i:04}/{i%7}/{i%1500:03}", 12_000).into_iter().enumerate() {
        assert_eq!(
            key,
            format!("{index:04}/{}/{:03}", index % 7, index % 1500).as_bytes(),
            "index {index}"
        );
    }
    assert_contains_all(
        try_run_study("[sweep]\nkeys = 13\nkey-template = '{i%4}{i%6}'", &[]).unwrap_err(),
        &["cannot generate 13"],
    );
    assert_contains_all(
        try_run_study("[sweep]\nkey-template = '{i:8}'", &[]).unwrap_err(),
        &["{i:08}"],
    );
}

#[test]
fn addresses_are_consecutive_and_private() {
    let parse_address =
        |key: Vec<u8>| String::from_utf8(key).unwrap().parse::<Ipv4Addr>().unwrap().to_bits();
    let addresses: Vec<_> = generate_keys("{ip}", 70_000).into_iter().map(parse_address).collect();
    assert_eq!(addresses[0] >> 24, 10);
    assert!(addresses.windows(2).all(|pair| pair[1] == pair[0] + 1));
}

#[test]
fn random_fields_are_well_formed_and_distinct() {
    let keys = generate_keys("{uuid} {hex}", 5000);
    for (index, key) in keys.iter().enumerate() {
        let mask_hex_digit =
            |byte: &u8| if matches!(byte, b'0'..=b'9' | b'a'..=b'f') { b'x' } else { *byte };
        assert_eq!(
            key.iter().map(mask_hex_digit).collect::<Vec<_>>(),
            b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx xxxxxxxxxxxxxxxx",
            "index {index}"
        );
        assert!(key[14] == b'4' && b"89ab".contains(&key[19]), "index {index}");
    }
    for field in [0..36, 37..53] {
        assert_eq!(
            keys.iter().map(|key| &key[field.clone()]).collect::<HashSet<_>>().len(),
            5000,
            "bytes {field:?}"
        );
    }
}

#[test]
fn template_with_too_few_distinct_values_is_rejected() {
    for setting in
        ["key-template = 'same'", "names = 'same{trial}'", "scheme = 'ring:label={node}'"]
    {
        assert_case_contains_all(
            setting,
            try_run_study(&format!("[sweep]\n{setting}"), &[]).unwrap_err(),
            &["cannot generate", "{i}"],
        );
    }
}

#[test]
fn zipf_weights_sum_to_the_power_series() {
    for exponent in [0.5, 1.0, 2.5] {
        let expected: f64 = (1..=700_000).rev().map(|rank| f64::from(rank).powf(-exponent)).sum();
        let balance = run_on_cluster(
            "balance",
            "a",
            &format!("keys = 700000\npopularity = 'zipf:{exponent}'"),
        );
        assert_case_near(
            format_args!("zipf:{exponent}"),
            get_column(&balance, "nodes", "load")[0],
            expected,
            expected * 1e-11,
        );
    }
}

#[test]
fn lognormal_weights_have_the_expected_mean_and_p99() {
    let balance =
        run_on_cluster("balance", "a", "keys = 400000\npopularity = 'lognormal:1'\ntop = 4000");
    assert_near(get_column(&balance, "nodes", "load")[0] / 400_000.0, 0.5_f64.exp(), 0.015);
    // 2.326 is the 99th percentile of the standard normal distribution.
    assert_near(get_column(&balance, "top_keys", "weight")[3999].ln(), 2.326, 0.03);
}

#[test]
fn keys_with_one_hash_tag_count_as_one() {
    let compute_noise_cv = |template| {
        let settings = format!("scheme = 'redis'\nkeys = 5000\nkey-template = '{template}'");
        get_summary_value(&run_on_cluster("balance", "a\nb\nc", &settings), "noise_cv")
    };
    assert_near(compute_noise_cv("{{user}}:{i}").powi(2), 2.0, 1e-12);
    assert_near(compute_noise_cv("{{{i}}}:cart").powi(2), 2.0 / 5000.0, 1e-12);
}
