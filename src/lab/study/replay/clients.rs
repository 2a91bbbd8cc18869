//! The requests in flight of a fixed number of clients, each of which sends a request when its
//! previous one completes.

use std::collections::VecDeque;

/// The duration of a hit. Times are integers, so that simultaneous completions compare equal.
const HIT_TICKS: u128 = 1_000_000;

pub(super) struct Clients {
    pub concurrency: u64,
    /// The number of requests in flight on all nodes.
    pub in_flight_total: u64,
    /// The in-flight request count by node index. The extra last element counts requests that are
    /// on no node of the cluster.
    pub in_flight_counts: Vec<u32>,
    queue: CompletionQueue,
}

enum CompletionQueue {
    /// With a miss cost of 1, requests complete in order of arrival.
    Fifo(VecDeque<u32>),
    Timed(TimedQueue),
}

/// All hits take the same time, as do all misses, so each queue is sorted.
#[derive(Default)]
struct TimedQueue {
    hits: VecDeque<Completion>,
    misses: VecDeque<Completion>,
    miss_ticks: u128,
    current_time: u128,
    arrival_count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Completion {
    time: u128,
    arrival_index: u64,
    node: u32,
}

impl Clients {
    pub fn new(concurrency: u64, miss_cost: f64, node_count: usize) -> Self {
        let queue = match (miss_cost * HIT_TICKS as f64).round() as u128 {
            HIT_TICKS => CompletionQueue::Fifo(VecDeque::new()),
            miss_ticks => {
                CompletionQueue::Timed(TimedQueue { miss_ticks, ..TimedQueue::default() })
            }
        };
        Self { concurrency, in_flight_total: 0, in_flight_counts: vec![0; node_count + 1], queue }
    }

    /// If no client is idle, completes the next request and returns its node.
    #[inline(always)]
    pub fn wait_for_idle_client(&mut self) -> Option<u32> {
        if self.in_flight_total < self.concurrency {
            return None;
        }
        let node = match &mut self.queue {
            CompletionQueue::Fifo(nodes) => nodes.pop_front(),
            CompletionQueue::Timed(queue) => queue.pop_node(),
        }?;
        self.in_flight_counts[node as usize] -= 1;
        self.in_flight_total -= 1;
        Some(node)
    }

    #[inline(always)]
    pub fn start_request(&mut self, node: u32, is_hit: bool) {
        self.in_flight_counts[node as usize] += 1;
        self.in_flight_total += 1;
        match &mut self.queue {
            CompletionQueue::Fifo(nodes) => nodes.push_back(node),
            CompletionQueue::Timed(queue) => queue.push_node(node, is_hit),
        }
    }

    /// If no client is idle and requests complete in order, returns the node of each request in
    /// flight, oldest first, and `in_flight_counts`.
    pub fn get_saturated_queue(&mut self) -> Option<(&mut [u32], &mut [u32])> {
        match &mut self.queue {
            CompletionQueue::Fifo(nodes) if self.in_flight_total == self.concurrency => {
                Some((nodes.make_contiguous(), &mut self.in_flight_counts))
            }
            _ => None,
        }
    }

    /// Renumbers the nodes after a change. Requests on removed nodes still complete.
    pub fn renumber_nodes(&mut self, old_to_new: &[Option<u32>], node_count: usize) {
        let counts = &mut self.in_flight_counts;
        *counts = vec![0; node_count + 1];
        let mut renumber = |node: &mut u32| {
            *node = old_to_new.get(*node as usize).copied().flatten().unwrap_or(node_count as u32);
            counts[*node as usize] += 1;
        };
        match &mut self.queue {
            CompletionQueue::Fifo(nodes) => nodes.iter_mut().for_each(renumber),
            CompletionQueue::Timed(TimedQueue { hits, misses, .. }) => {
                hits.iter_mut().chain(misses).for_each(|completion| renumber(&mut completion.node))
            }
        }
    }
}

impl TimedQueue {
    fn pop_node(&mut self) -> Option<u32> {
        let is_hit_next = match (self.hits.front(), self.misses.front()) {
            (Some(hit), Some(miss)) => hit < miss,
            (hit, _) => hit.is_some(),
        };
        let completion = if is_hit_next { self.hits.pop_front() } else { self.misses.pop_front() }?;
        self.current_time = completion.time;
        Some(completion.node)
    }

    fn push_node(&mut self, node: u32, is_hit: bool) {
        let (queue, ticks) =
            if is_hit { (&mut self.hits, HIT_TICKS) } else { (&mut self.misses, self.miss_ticks) };
        let time = self.current_time + ticks;
        queue.push_back(Completion { time, arrival_index: self.arrival_count, node });
        self.arrival_count += 1;
    }
}
