//! The output type and trait shared by the readers of all key formats.

use super::log::LogField;
use crate::util::byte_strings::TextBlock;
use crate::util::error::Result;

/// Consecutive keys of a file, in file order.
#[derive(Debug, Default)]
pub struct KeyBatch {
    /// The key texts.
    pub keys: TextBlock,
    /// The key weights. Empty if every weight is 1.
    pub weights: Vec<f64>,
    /// The object sizes in bytes. Empty under `SizeSource::Ignored`.
    pub sizes: Vec<u64>,
    /// Whether a duplicate key adds to the weight of its first occurrence.
    pub sum_duplicates: bool,
    /// The fraction of the input read so far, including this batch. `None` if unknown.
    pub read_fraction: Option<f64>,
    /// Per-request upstream data. Empty unless `KeyFormat::is_log` is true.
    pub requests: LoggedRequests,
}

/// The requests of a batch for which the log records the upstream server.
#[derive(Debug, Default)]
pub struct LoggedRequests {
    pub servers: TextBlock,
    pub targets: TextBlock,
    pub clients: TextBlock,
    /// The last server of each request that HAProxy redispatched. Its first server is not logged, so
    /// these requests are not in `servers`.
    pub redispatch_servers: TextBlock,
    /// Number of requests that reached a server but have no `LogRequest::target` in the log.
    pub missing_target_count: u64,
    /// Number of requests served by another backend, by `other_servers`, or by the proxy itself.
    pub outside_pool_count: u64,
}

impl LoggedRequests {
    pub fn clear(&mut self) {
        self.servers.clear();
        self.targets.clear();
        self.clients.clear();
        self.redispatch_servers.clear();
        self.missing_target_count = 0;
        self.outside_pool_count = 0;
    }

    pub fn extract_keys(&self, field: LogField) -> TextBlock {
        let mut keys = TextBlock::default();
        for (target, client) in self.targets.texts().iter().zip(self.clients.texts().iter()) {
            field.push_key(target, client, &mut keys);
        }
        keys
    }
}

pub(super) trait KeyReader: Send {
    /// Replaces `batch.keys` with zero or more keys, and appends to the other lists of `batch`,
    /// which must be empty. Returns `false` at end of file.
    fn fill_batch(&mut self, batch: &mut KeyBatch) -> Result<bool>;
}
