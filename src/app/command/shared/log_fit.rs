//! Descriptions of the agreement between a placement and an access log.

use crate::app::output::schema::Describe;
use crate::lab::study::{BestFitConfig, LogFit};
use crate::util::format::{format_count, format_list_with_and, number, percent};

/// Formats `share` as a percentage, without rounding a value below 1 up to 100%.
fn format_agreement(share: f64) -> String {
    if share < 1.0 && percent(share) == percent(1.0) {
        format!("all but {}", percent(1.0 - share))
    } else {
        percent(share)
    }
}

impl Describe for LogFit {
    fn describe(&self) -> String {
        let agreement = format_agreement(self.agreement);
        let request_count = number((self.request_count - self.redispatch_count) as f64);
        let mut sentences = vec![if self.is_good() {
            format!(
                "The predicted server is correct for {agreement} of the log's {request_count} proxied requests."
            )
        } else {
            format!(
                "The predicted server is correct for only {agreement} of the log's {request_count} proxied requests. These figures may not match production."
            )
        }];
        if self.unknown_server_count > 0 {
            sentences.push(format!(
                "{} went to {} that this pool does not have.",
                percent(self.unknown_server_share),
                format_count(self.unknown_server_count as f64, "server")
            ));
        }
        match &self.best_fit {
            Some(best_fit) => sentences.push(best_fit.describe()),
            None if self.is_good() => {}
            None => sentences.push(
                "No other key field or hash method fits; check that this config produced the log."
                    .into(),
            ),
        }
        if self.has_inferred_hosts {
            sentences.push(
                "Each address in the log is taken to be the host name that fits it best.".into(),
            );
        }
        if self.redispatch_count > 0 {
            let count = number(self.redispatch_count as f64);
            sentences.push(format!(
                "Redispatched requests are not compared, since only their last server is logged: {count}."
            ));
        }
        if self.other_pool_count > 0 {
            let count = number(self.other_pool_count as f64);
            sentences.push(format!("Requests that did not reach this pool are left out: {count}."));
        }
        if self.missing_target_count > 0 {
            let count = number(self.missing_target_count as f64);
            sentences.push(format!("Lines without a whole URL are left out: {count}."));
        }
        sentences.join(" ")
    }
}

impl Describe for BestFitConfig {
    fn describe(&self) -> String {
        let mut flags = Vec::new();
        flags.extend(self.field.map(|field| format!("--key-field {field}")));
        flags.extend(self.scheme.as_ref().map(|scheme| format!("--scheme {scheme}")));
        let mut changes = Vec::new();
        if !flags.is_empty() {
            changes.push(flags.join(" "));
        }
        if !self.down_nodes.is_empty() {
            changes.push(format!("{} down", format_list_with_and(&self.down_nodes, 5)));
        }
        format!(
            "With {}, it is correct for {} of the first {} requests.",
            changes.join(" and "),
            format_agreement(self.agreement),
            number(self.request_count as f64)
        )
    }
}
