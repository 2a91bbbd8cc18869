//! Cassandra's token allocator, compared with its documentation, real clusters and its bounds.

use ringlab::{Cluster, Node, Placement};

use crate::support::{
    assert_case_contains_all, assert_case_near, assert_contains_all, build_cluster,
    build_placement, get_column, parse_cluster_file, parse_scheme, run_on_cluster,
};

/// Returns each node's exact share of all replicas, divided by its fair share.
fn compute_load_ratios(placement: &Placement) -> Vec<f64> {
    let nodes = placement.cluster();
    let mut tokens: Vec<_> = nodes.iter().flat_map(|node| node.native().tokens.clone()).collect();
    tokens.sort_unstable();
    let positions: Vec<_> = tokens.iter().map(|&token| token as u64).collect();
    let mut assigner = placement.assigner(0);
    let holders = assigner.assign(&positions).chunks(placement.copies());
    let mut ratios = vec![0.0; nodes.len()];
    let mut previous_token = tokens[tokens.len() - 1];
    for (&token, holders) in tokens.iter().zip(holders) {
        let arc = token.wrapping_sub(previous_token) as u64 as f64 / u64::MAX as f64;
        for &holder in holders {
            let token_share =
                nodes[holder as usize].native().tokens.len() as f64 / tokens.len() as f64;
            ratios[holder as usize] += arc / placement.copies() as f64 / token_share;
        }
        previous_token = token;
    }
    ratios
}

fn compute_peak(placement: &Placement) -> f64 {
    compute_load_ratios(placement).into_iter().fold(0.0, f64::max)
}

/// Output of `generatetokens -n 9 -t 4 --rf 3`, from Cassandra's documentation.
#[rustfmt::skip]
const DOCUMENTED_TOKENS: [[i64; 4]; 9] = [
    [-6270077235120413733, -1459727275878514299, 2887564907718879562, 5778609289102954400],
    [-8780789453057732897, -3279530982831298765, 1242905755717369197, 8125606440590916903],
    [-7240625170832344686, -4453155190605073029, 74749827226930055, 4615117940688406403],
    [-5361616212862743381, -2369629129354906532, 2065235331718124379, 6952107864846935651],
    [-8010707311945038792, -692488724325792122, 3751341424203642982, 7538857152718926277],
    [-7625666241388691739, -3866343086718185897, 5196863614895680401, 8895780530621367810],
    [-5815846723991578557, -1076108000102153211, 1654070543717746788, 8510693485606142356],
    [-2824580056093102649, 658827791472149626, 3319453165961261272, 6365358576974945025],
    [-4159749138661629463, -1914678202616710416, 4905990777792043402, 6658733220910940338],
];

#[test]
fn each_added_node_gets_the_documented_tokens() {
    let mut first_node = Node::new("n0");
    first_node.native_mut().tokens = DOCUMENTED_TOKENS[0].to_vec();
    let mut nodes = vec![first_node];
    let cassandra = parse_scheme("cassandra:replicas=3").scheme;
    let mut placement = cassandra.place(&Cluster::new(nodes.clone()).unwrap()).unwrap();
    for (index, expected_tokens) in DOCUMENTED_TOKENS.iter().enumerate().skip(1) {
        nodes.push(Node::new(format!("n{index}")));
        placement =
            cassandra.place_after(&placement, &Cluster::new(nodes.clone()).unwrap()).unwrap();
        assert_eq!(placement.cluster()[index].native().tokens, expected_tokens, "node {index}");
    }
    let batch_placement = cassandra.place(&Cluster::new(nodes).unwrap()).unwrap();
    assert_eq!(batch_placement.cluster(), placement.cluster());
}

#[test]
fn ownership_matches_nodetool_status_of_real_clusters() {
    let cases: [(&str, usize, &[f64]); 5] = [
        ("a\nb\nc", 2, &[64.7, 59.3, 76.0]),
        ("a 1 r1\nb 1 r2\nc 1 r3", 2, &[64.7, 59.3, 76.0]),
        ("a\nb\nc\nd", 2, &[48.5, 48.8, 50.7, 52.0]),
        ("a 1 r1\nb 1 r2\nc 1 r3\nd 1 r4", 3, &[74.7, 74.7, 77.4, 73.2]),
        ("a\nb\nc\nd\ne", 2, &[36.8, 38.1, 43.2, 44.9, 37.0]),
    ];
    for (nodes, replicas, ownership) in cases {
        let placement = build_placement(
            &format!("cassandra:replicas={replicas}"),
            &parse_cluster_file(nodes).cluster,
        );
        for (ratio, &ownership) in compute_load_ratios(&placement).into_iter().zip(ownership) {
            assert_case_near(
                format_args!("{nodes:?}, replicas={replicas}"),
                100.0 * ratio * replicas as f64 / placement.cluster().len() as f64,
                ownership,
                0.05,
            );
        }
    }
}

/// Grows `initial_cluster` to 250 nodes, and asserts Cassandra's bound on the peak-to-mean load at
/// each size from `first_checked_size`.
fn assert_growth_within_bound(
    initial_cluster: Cluster,
    first_checked_size: usize,
    token_count: usize,
    replica_count: usize,
    is_weighted: bool,
) {
    let spec =
        format!("cassandra:tokens={token_count},allocate={replica_count},replicas={replica_count}");
    let cassandra = parse_scheme(&spec).scheme;
    let bound = 1.0 + if is_weighted { 8.0 } else { 4.0 } / (token_count * replica_count) as f64;
    let mut nodes = initial_cluster.to_vec();
    let mut placement = cassandra.place(&initial_cluster).unwrap();
    while nodes.len() < 250 {
        let weight = if is_weighted { [0.5, 1.0, 1.5][nodes.len() % 3] } else { 1.0 };
        nodes.push(Node::new(format!("new-{}", nodes.len())).weighing(weight));
        if nodes.len() >= first_checked_size {
            placement =
                cassandra.place_after(&placement, &Cluster::new(nodes.clone()).unwrap()).unwrap();
            assert!(compute_peak(&placement) <= bound, "{spec} at {} nodes", nodes.len());
        }
    }
}

#[test]
fn growing_ring_stays_within_cassandra_bounds() {
    for replicas in 1..=5 {
        for tokens in [1, 4, 16, 64] {
            assert_growth_within_bound(build_cluster(1), 101, tokens, replicas, false);
        }
    }
    assert_growth_within_bound(build_cluster(1), 101, 16, 3, true);
}

#[test]
fn allocated_nodes_rebalance_a_random_ring() {
    for replicas in [1, 3] {
        let random_placement = build_placement("cassandra:allocate=random", &build_cluster(125));
        let explicit = random_placement.cluster().iter().map(|node| {
            let mut explicit = Node::new(node.name.clone());
            explicit.native_mut().tokens = node.native().tokens.clone();
            explicit
        });
        assert_growth_within_bound(Cluster::new(explicit).unwrap(), 226, 16, replicas, false);
    }
}

/// The expected values come from an independent model of the allocator.
#[test]
fn max_and_min_load_match_the_reference_model() {
    let cases = [
        (1, 4, [[1.102, 0.893], [1.118, 0.895], [1.122, 0.897]]),
        (1, 16, [[1.030, 0.951], [1.031, 0.969], [1.030, 0.968]]),
        (3, 4, [[1.076, 0.925], [1.068, 0.928], [1.065, 0.895]]),
        (3, 8, [[1.029, 0.973], [1.042, 0.935], [1.046, 0.929]]),
        (3, 16, [[1.020, 0.989], [1.022, 0.957], [1.023, 0.953]]),
    ];
    for (replicas, tokens, expected_ratios) in cases {
        let spec = format!("cassandra:tokens={tokens},allocate={replicas},replicas={replicas}");
        for (node_count, [max_ratio, min_ratio]) in [12, 48, 100].into_iter().zip(expected_ratios) {
            let placement = build_placement(&spec, &build_cluster(node_count));
            assert_case_near(
                format_args!("{spec}, {node_count} nodes"),
                compute_peak(&placement),
                max_ratio,
                0.000_51,
            );
            assert_case_near(
                format_args!("{spec}, {node_count} nodes"),
                compute_load_ratios(&placement).into_iter().fold(2.0, f64::min),
                min_ratio,
                0.000_51,
            );
        }
    }
}

#[test]
fn nodes_join_in_round_robin_rack_order() {
    let grouped_by_rack =
        parse_cluster_file("a1 1 a\na2 1 a\nb1 1 b\nb2 1 b\nc1 1 c\nc2 1 c").cluster;
    let round_robin =
        Cluster::new([0, 2, 4, 1, 3, 5].map(|index| grouped_by_rack[index].clone())).unwrap();
    let get_c2_tokens =
        |nodes| build_placement("cassandra", nodes).cluster()[5].native().tokens.clone();
    assert_eq!(get_c2_tokens(&grouped_by_rack), get_c2_tokens(&round_robin));
}

#[test]
fn two_racks_fall_back_to_the_replica_count_or_random_tokens() {
    let nodes = "a1 1 a\nb1 1 b\na2 1 a\nb2 1 b";
    for (replicas, allocate) in [(2, "2"), (3, "random")] {
        let run_balance = |extra_options: &str| {
            run_on_cluster(
                "balance",
                nodes,
                &format!("scheme = 'cassandra:replicas={replicas}{extra_options}'"),
            )
        };
        let default_result = run_balance("");
        assert_case_contains_all(
            format_args!("replicas={replicas}"),
            default_result.get_strings("notes").collect::<String>(),
            &[&format!("`allocate` is {allocate}")],
        );
        let explicit = run_balance(&format!(",allocate={allocate}"));
        assert_eq!(
            get_column(&default_result, "nodes", "share"),
            get_column(&explicit, "nodes", "share"),
            "replicas={replicas}"
        );
    }
    let error = parse_scheme("cassandra:allocate=3")
        .scheme
        .place(&parse_cluster_file(nodes).cluster)
        .err()
        .unwrap();
    assert_contains_all(error, &["one rack, or on 3 or more"]);
}
