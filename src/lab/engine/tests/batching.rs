//! Checks that processing jobs or keys together gives the same results as one at a time.

use super::{build_job, count_by_lookup, run_with_threads};
use crate::Hash;
use crate::lab::engine::count::count_jobs;
use crate::lab::engine::{Job, JobCost, LoadCounts, count_all};
use crate::lab::keys::Keys;
use crate::test_support::{build_cluster, build_placement, generate_keys};
use crate::util::error::{invalid, unsupported};

#[test]
fn counts_are_independent_of_batching_and_thread_count() {
    // The jobs total more than `BATCH_BYTES`, and share histograms and passes.
    let specs = ["modulo", "ring:vnodes=3000", "ring:bits=64", "jump", "kafka", "bounded"];
    let node_counts = [4, 5, 10, 400, 800];
    let build_indexed_job = |index: usize| {
        let spec = specs[index / node_counts.len()];
        let node_count = node_counts[index % node_counts.len()];
        let new_placements = [node_count + 1, node_count - 2]
            .map(|node_count| build_placement(spec, &build_cluster(node_count)));
        build_job(&build_placement(spec, &build_cluster(node_count)), &new_placements)
    };
    let key_sets = [generate_keys("{i}", 110_000, "uniform"), Keys::Exact];
    let costs = vec![JobCost::default(); specs.len() * node_counts.len()];
    let jobs = (0..costs.len()).map(build_indexed_job);
    let expected: Vec<Vec<_>> =
        jobs.map(|job| key_sets.iter().map(|keys| job.count(keys).ok()).collect()).collect();
    for thread_count in [1, 5] {
        let finish = |_: &Job, (): &(), job_counts: Vec<crate::Result<LoadCounts>>| {
            Ok(job_counts.into_iter().map(Result::ok).collect::<Vec<_>>())
        };
        let count_jobs = || {
            count_all(
                &mut None,
                &key_sets,
                &costs,
                &(),
                |index| Ok((build_indexed_job(index), ())),
                finish,
            )
        };
        let actual = run_with_threads(thread_count, count_jobs).unwrap();
        assert!(actual.into_iter().map(Result::unwrap).eq(expected.iter().cloned()));
    }
}

#[test]
fn nested_clusters_in_one_pass_match_reference() {
    let specs = ["rendezvous", "multiprobe", "rendezvous:replicas=3", "go-redis", "pymemcache"];
    let keys = generate_keys("{i}", 2500, "uniform");
    let mut cases = Vec::new();
    for node_count in [20, 19, 12, 12, 8, 3] {
        for spec in specs {
            let [before, after] = [node_count, node_count + 1]
                .map(|node_count| build_placement(spec, &build_cluster(node_count)));
            cases.push((spec, build_job(&before, std::slice::from_ref(&after)), after));
        }
    }
    let jobs: Vec<_> = cases.iter().map(|(_, job, _)| job).collect();
    let job_counts = count_jobs(&jobs, &keys, &|_| {}).unwrap();
    for ((spec, job, after), counts) in cases.iter().zip(job_counts) {
        let expected = count_by_lookup(job.placement(), after, &keys);
        assert_eq!(counts.unwrap(), expected, "{spec} on {} nodes", after.cluster().len() - 1);
    }
}

#[test]
fn first_error_aborts_run_but_unsupported_job_does_not() {
    let try_build_job = |index: usize| match index {
        1 => unsupported!("job 1"),
        3.. => Err(invalid!("job {index}")),
        _ => Ok((Job::new(build_placement("ring", &build_cluster(3))), index)),
    };
    for keys in [generate_keys("{i}", 10, "uniform"), Keys::Exact] {
        let key_sets = [keys];
        let count_jobs = |job_count| {
            count_all(
                &mut None,
                &key_sets,
                &vec![JobCost::default(); job_count],
                &(),
                try_build_job,
                |_, &index, _| Ok(index),
            )
        };
        let results: Vec<_> = count_jobs(3).unwrap().into_iter().map(Result::ok).collect();
        assert_eq!(results, [Some(0), None, Some(2)]);
        assert_eq!(run_with_threads(5, || count_jobs(100)).unwrap_err().to_string(), "job 3");
    }
}

#[test]
fn batch_hashing_matches_single_key_hashing() {
    for template in ["{le64}", "{i}", "user:{i}", "{ip}", "{uuid}", "{uuid}{uuid}{uuid}{uuid}"] {
        let keys = generate_keys(template, 2500, "uniform");
        let mut reader = keys.create_reader();
        for hash in Hash::all() {
            let texts = reader.read_texts(2);
            let mut values = vec![0; texts.len()];
            hash.of_each(texts, 64, &mut values);
            assert!(texts.iter().map(|key| hash.of(key)).eq(values), "{hash} of {template}");
        }
    }
}
