//! Weight distributions for generated keys.

use std::fmt;
use std::str::FromStr;

use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_xoshiro::SplitMix64;

use crate::hashing::hash::mix::compute_splitmix64;
use crate::util::byte_strings::BLOCK;
use crate::util::error::{Error, ErrorContext, Result, bail};
use crate::util::parse::{parse_non_negative, unknown_name_error};

const MAX_SKEW: f64 = 10.0;
/// If `first_rank >= SERIES_MIN_RANK`, `BLOCK / first_rank` is small enough that a 7-term binomial
/// series is as precise as `pow`.
const SERIES_MIN_RANK: f64 = 200_000.0;

/// The distribution of weights over generated keys.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Popularity {
    /// Every key has weight 1.
    #[default]
    Uniform,
    /// Zipf distribution with exponent `s`: key `i` has weight `1 / (i + 1)^s`.
    Zipf(f64),
    /// Log-normal distribution with parameter `sigma`: `ln(weight)` is normally distributed, with
    /// mean 0 and standard deviation `sigma`.
    LogNormal(f64),
}

impl Popularity {
    /// Writes the weights of the keys in block `block_index` to `weights`.
    pub(super) fn fill_weights(self, seed: u64, block_index: u64, weights: &mut [f64]) {
        let first_rank = (block_index * BLOCK as u64 + 1) as f64;
        match self {
            Self::Uniform => weights.fill(1.0),
            Self::Zipf(exponent) if first_rank < SERIES_MIN_RANK => {
                for (offset, weight) in (0..).zip(weights) {
                    *weight = libm::pow(first_rank + f64::from(offset), -exponent);
                }
            }
            Self::Zipf(exponent) => {
                // The binomial series of (first_rank + offset)^-exponent, in powers of the offset.
                let mut terms = [libm::pow(first_rank, -exponent); 7];
                for power in 1..terms.len() {
                    let factor = -(exponent + (power - 1) as f64) / (power as f64 * first_rank);
                    terms[power] = terms[power - 1] * factor;
                }
                for (offset, weight) in weights.iter_mut().enumerate() {
                    let offset = f64::from(offset as i32);
                    *weight =
                        terms[..6].iter().rev().fold(terms[6], |sum, term| sum * offset + term);
                }
            }
            Self::LogNormal(sigma) => {
                let samples = StandardNormal
                    .sample_iter(SplitMix64::seed_from_u64(compute_splitmix64(seed, block_index)));
                for (weight, normal_sample) in weights.iter_mut().zip::<_>(samples) {
                    let normal_sample: f64 = normal_sample;
                    *weight = libm::exp(sigma * normal_sample);
                }
            }
        }
    }
}

impl FromStr for Popularity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse_skew = |text| match parse_non_negative(text).at("popularity")? {
            skew if skew > MAX_SKEW => {
                bail!("`popularity` skew must be at most {MAX_SKEW}, got {skew}")
            }
            skew => Ok(skew),
        };
        match text.trim().split_once(':') {
            None if text.trim() == "uniform" => Ok(Self::Uniform),
            Some(("zipf", exponent)) => parse_skew(exponent).map(Self::Zipf),
            Some(("lognormal", sigma)) => parse_skew(sigma).map(Self::LogNormal),
            _ => Err(unknown_name_error(
                "popularity",
                text,
                ["uniform", "zipf:S", "lognormal:SIGMA"],
            )),
        }
    }
}

impl fmt::Display for Popularity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Uniform => f.write_str("uniform"),
            Self::Zipf(exponent) => write!(f, "zipf:{exponent}"),
            Self::LogNormal(sigma) => write!(f, "lognormal:{sigma}"),
        }
    }
}
