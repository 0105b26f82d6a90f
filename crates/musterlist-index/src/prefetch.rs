//! Loading memory before it is read. Scattered reads then arrive together, and not one by one.

use prefetch_index::prefetch_index;

const CACHE_LINE: usize = 64;

/// Has the processor begin to load each cache line of `items`, which may start in the middle of one.
#[inline]
pub fn prefetch<T>(items: &[T]) {
    let step = (CACHE_LINE / size_of::<T>()).max(1);
    for position in (0..items.len() + step - 1).step_by(step) {
        prefetch_index(items, position.min(items.len().saturating_sub(1)));
    }
}
