//! The threshold flags that several commands share. Each command flattens those that it supports.

use crate::app::command::args::cluster::parse_max_peak;
use crate::lab::study::Thresholds;
use crate::util::error::{Result, bail};
use crate::util::parse::{parse_fraction, parse_ratio};

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct AgreementArgs {
    /// Exit with 1 if less than SHARE of a log's requests go to the predicted server [default with any threshold: 99%]
    #[arg(long, value_name = "SHARE", value_parser = parse_fraction, help_heading = "Thresholds")]
    pub min_agreement: Option<f64>,
}

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ThresholdArgs {
    /// Exit with 1 if the peak-to-mean load (max/mean) is above this
    #[arg(long, value_name = "RATIO", value_parser = parse_max_peak, help_heading = "Thresholds")]
    pub max_peak: Option<f64>,
    /// Exit with 1 if the change puts a node above RATIO times its fair share in the original cluster
    #[arg(long, value_name = "RATIO", value_parser = parse_max_load, help_heading = "Thresholds")]
    pub max_load: Option<f64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub agreement: AgreementArgs,
}

impl ThresholdArgs {
    pub fn to_thresholds(&self) -> Thresholds {
        Thresholds {
            max_peak: self.max_peak,
            max_load: self.max_load,
            min_agreement: self.agreement.min_agreement,
            ..Thresholds::default()
        }
    }
}

/// Parses `--max-load`. Unlike `--max-peak`, it may be below 1, since adding nodes reduces load.
fn parse_max_load(text: &str) -> Result<f64> {
    let ratio = parse_ratio(text)?;
    if ratio <= 0.0 {
        bail!(
            "--max-load is a multiple of the original fair share and must be above 0, got {ratio}"
        );
    }
    Ok(ratio)
}
