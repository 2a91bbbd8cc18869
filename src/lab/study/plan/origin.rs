//! The load on the origin server behind the cache during a traced plan.

use super::outcome::OriginLoad;
use super::settings::Traffic;
use super::trace::Trace;
use super::warmup::{PopularityBands, WarmupParameters, compute_cold_miss_ratios};

/// The upper bound for `find_shortest_wait`, in seconds (about three years).
const MAX_WAIT_SECONDS: f64 = 1e8;
/// Approximate maximum number of points in the origin load chart.
const MAX_CHART_POINTS: usize = 1200;
const RECOVERY_POINT_COUNT: usize = 12;
/// The origin has recovered when cold misses add at most this fraction of its baseline load, and
/// at most `RECOVERED_FRACTION_OF_LAST_STEP` of the cold-miss load right after the last step.
const RECOVERED_EXCESS: f64 = 0.05;
const RECOVERED_FRACTION_OF_LAST_STEP: f64 = 0.1;

#[derive(Clone, Copy)]
pub(super) struct OriginModel<'a> {
    pub traffic: Traffic,
    /// Key popularity bands. `None` if `traffic.rate` is `None`.
    pub bands: Option<&'a PopularityBands>,
}

impl OriginModel<'_> {
    /// Returns the miss ratio for each step of `trace`, at each of `delays` seconds after it.
    pub fn compute_miss_ratios(
        &self,
        trace: &Trace,
        wait: Option<f64>,
        delays: &[f64],
    ) -> Vec<Vec<f64>> {
        let mut ratios = match self.bands.zip(self.traffic.rate) {
            Some((bands, rate)) => {
                let parameters = WarmupParameters {
                    rate,
                    wait: wait.unwrap_or(f64::MAX),
                    window: self.traffic.window,
                };
                compute_cold_miss_ratios(bands, &trace.arrivals, parameters, delays)
            }
            None => trace.reads.iter().map(|reads| vec![reads.cold_fraction]).collect(),
        };
        for (reads, ratios) in trace.reads.iter().zip(&mut ratios) {
            for ratio in ratios {
                *ratio = 1.0 - self.traffic.hit_rate
                    + self.traffic.hit_rate * (*ratio + reads.down_fraction);
            }
        }
        ratios
    }

    /// Returns the minimum `wait`, to three significant digits, that keeps the origin load within
    /// `traffic.max_origin`, or `None` if even `MAX_WAIT_SECONDS` does not.
    pub fn find_shortest_wait(&self, traces: &[Trace]) -> Option<f64> {
        let max_miss_ratio =
            self.traffic.rate.and(self.traffic.max_origin)? * (1.0 - self.traffic.hit_rate);
        let is_within_limit = |wait: f64| {
            let ratios =
                traces.iter().flat_map(|trace| self.compute_miss_ratios(trace, Some(wait), &[0.0]));
            ratios.into_iter().all(|ratios| ratios[0] <= max_miss_ratio)
        };
        if !is_within_limit(MAX_WAIT_SECONDS) {
            return None;
        }
        Some(find_shortest_time(self.traffic.window, is_within_limit))
    }

    /// Sets `miss_ratio` and `origin_multiple` in each step of `trace`.
    pub fn set_step_loads(&self, trace: &mut Trace, wait: Option<f64>) {
        let ratios = self.compute_miss_ratios(trace, wait, &[0.0]);
        for (step, ratios) in trace.steps.iter_mut().zip(ratios) {
            step.miss_ratio = Some(ratios[0]);
            step.origin_multiple = Some(self.to_origin_multiple(ratios[0]));
        }
    }

    fn to_origin_multiple(self, miss_ratio: f64) -> f64 {
        miss_ratio / (1.0 - self.traffic.hit_rate)
    }

    /// Returns the origin multiple at each of `delays` seconds after the last step.
    fn compute_final_loads(&self, trace: &Trace, wait: Option<f64>, delays: &[f64]) -> Vec<f64> {
        let ratios = self.compute_miss_ratios(trace, wait, delays).pop().unwrap_or_default();
        ratios.into_iter().map(|ratio| self.to_origin_multiple(ratio)).collect()
    }

    /// Returns the seconds from the last step until the origin has recovered, or `None` if there is
    /// no `traffic.rate` or it takes more than `MAX_WAIT_SECONDS`.
    pub fn find_recovery_time(&self, trace: &Trace, wait: Option<f64>) -> Option<f64> {
        self.traffic.rate?;
        let compute_load = |delay| self.compute_final_loads(trace, wait, &[delay])[0];
        let final_load = compute_load(f64::MAX);
        let initial_excess = compute_load(0.0) - final_load;
        if initial_excess <= 0.0 {
            return Some(0.0);
        }
        let max_excess = RECOVERED_EXCESS.min(RECOVERED_FRACTION_OF_LAST_STEP * initial_excess);
        let is_recovered = |delay| compute_load(delay) - final_load <= max_excess;
        is_recovered(MAX_WAIT_SECONDS).then(|| find_shortest_time(0.0, is_recovered))
    }

    /// Returns the origin load from the first step until `recovery_time` after the last step. The
    /// series is empty if the step times are undefined.
    pub fn compute_load_series(
        &self,
        trace: &Trace,
        wait: Option<f64>,
        recovery_time: Option<f64>,
    ) -> Vec<OriginLoad> {
        let is_single_step = trace.steps.len() == 1 && self.traffic.rate.is_some();
        let Some(wait) = wait.or(is_single_step.then_some(self.traffic.window)) else {
            return Vec::new();
        };
        // The origin load decays fastest at delay 0, so `delays` are spaced cubically.
        let points_per_step = (MAX_CHART_POINTS / trace.steps.len()).clamp(2, 12);
        let index_to_delay = |index| {
            (wait - self.traffic.window)
                * libm::pow(index as f64 / (points_per_step - 1) as f64, 3.0)
        };
        let mut delays: Vec<_> = (0..points_per_step).map(index_to_delay).collect();
        delays.dedup();
        let mut loads = Vec::new();
        for (step_index, ratios) in
            self.compute_miss_ratios(trace, Some(wait), &delays).into_iter().enumerate()
        {
            for (delay, ratio) in delays.iter().zip(ratios) {
                let origin_multiple = self.to_origin_multiple(ratio);
                loads.push(OriginLoad { time: step_index as f64 * wait + delay, origin_multiple });
            }
        }
        let start_delay = wait - self.traffic.window;
        let Some(end_delay) = recovery_time.filter(|&time| time > start_delay) else {
            return loads;
        };
        let delays: Vec<_> = (1..=RECOVERY_POINT_COUNT)
            .map(|index| index as f64 / RECOVERY_POINT_COUNT as f64)
            .map(|fraction| start_delay + (end_delay - start_delay) * fraction * fraction)
            .collect();
        let last_step_time = (trace.steps.len() - 1) as f64 * wait;
        let multiples = self.compute_final_loads(trace, Some(wait), &delays);
        loads.extend(delays.iter().zip(multiples).map(|(delay, origin_multiple)| OriginLoad {
            time: last_step_time + delay,
            origin_multiple,
        }));
        loads
    }
}

/// Returns the minimum time `>= min_seconds`, to three significant digits, that satisfies
/// `is_sufficient`. The predicate must be monotonic, and true for `MAX_WAIT_SECONDS`.
fn find_shortest_time(min_seconds: f64, is_sufficient: impl Fn(f64) -> bool) -> f64 {
    // Maps `index` to the ascending sequence 0.00100, 0.00101, ...
    let index_to_seconds = |index: usize| {
        let text = format!("{}e{}", 100 + index % 900, index as i32 / 900 - 5);
        text.parse().unwrap_or(0.0_f64).max(min_seconds)
    };
    let (mut low, mut high) = (0, 11 * 900);
    while low < high {
        let middle = (low + high) / 2;
        if is_sufficient(index_to_seconds(middle)) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    index_to_seconds(high)
}
