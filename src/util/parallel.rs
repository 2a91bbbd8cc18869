//! Parallel iteration, with a sequential fallback for builds without rayon.

/// Calls `operation` on each item: in parallel with the `lab` feature, otherwise sequentially.
pub(crate) fn for_each<T: Send>(items: Vec<T>, operation: impl Fn(T) + Send + Sync) {
    #[cfg(feature = "lab")]
    {
        use rayon::prelude::*;
        items.into_par_iter().for_each(operation);
    }
    #[cfg(not(feature = "lab"))]
    items.into_iter().for_each(operation);
}
