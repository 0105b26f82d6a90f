//! Changing one row of a bitset, and the passes over one that most queries make.
//!
//! Some are much faster with instructions that not every processor has, so those are asked for.

use fixedbitset::FixedBitSet;
use multiversion::multiversion;

/// Adds a row or drops it. A bitset that is too short grows by whole blocks, and so seldom has to.
#[inline]
pub(crate) fn set_row(rows: &mut FixedBitSet, row_id: u32, present: bool) {
    rows.grow((row_id as usize + 1).next_multiple_of(usize::BITS as usize));
    rows.set(row_id as usize, present);
}

/// Keeps those of `rows` that are in `others`.
pub(crate) fn intersect(rows: &mut FixedBitSet, others: &FixedBitSet) {
    intersect_blocks(rows.as_mut_slice(), others.as_slice());
}

/// Drops those of `rows` that are in `others`.
pub(crate) fn subtract(rows: &mut FixedBitSet, others: &FixedBitSet) {
    subtract_blocks(rows.as_mut_slice(), others.as_slice());
}

/// Adds `others` to `rows`.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(crate) fn unite(rows: &mut FixedBitSet, others: &FixedBitSet) {
    rows.grow(others.len());
    for (block, other) in rows.as_mut_slice().iter_mut().zip(others.as_slice()) {
        *block |= other;
    }
}

/// Adds those of `others` that `rows` lacks, and drops those that it has.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(crate) fn toggle(rows: &mut FixedBitSet, others: &FixedBitSet) {
    rows.grow(others.len());
    for (block, other) in rows.as_mut_slice().iter_mut().zip(others.as_slice()) {
        *block ^= other;
    }
}

/// Keeps the bits of `blocks` that `others` has too.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(crate) fn intersect_blocks(blocks: &mut [usize], others: &[usize]) {
    let (shared, beyond) = blocks.split_at_mut(others.len().min(blocks.len()));
    for (block, other) in shared.iter_mut().zip(others) {
        *block &= other;
    }
    beyond.fill(0);
}

/// Clears the bits of `blocks` that `others` has.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(crate) fn subtract_blocks(blocks: &mut [usize], others: &[usize]) {
    for (block, other) in blocks.iter_mut().zip(others) {
        *block &= !other;
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vpopcntdq", "x86_64+avx2+popcnt", "x86_64+popcnt"))]
pub(crate) fn count_ones(blocks: &[usize]) -> usize {
    let mut count = 0;
    for block in blocks {
        count += block.count_ones() as usize;
    }
    count
}

/// The `count` rows in a sparse bitset, in no order. Each round takes one row from every block that
/// has any left. An empty block is dropped by overwriting it, since no branch could be predicted.
pub(crate) fn ones(blocks: &[usize], count: usize) -> Vec<u32> {
    // The spare element takes the writes of the empty blocks after the last other one.
    let mut filled = vec![(0, 0); count.min(blocks.len()) + 1];
    let mut end = 0;
    for (index, &block) in blocks.iter().enumerate() {
        filled[end] = (index as u32, block);
        end += usize::from(block != 0);
    }
    let mut row_ids = Vec::with_capacity(count);
    while end > 0 {
        filled.truncate(end);
        row_ids.extend(
            filled.iter().map(|(index, block)| index * usize::BITS + block.trailing_zeros()),
        );
        end = 0;
        for position in 0..filled.len() {
            let (index, block) = filled[position];
            let rest = block & (block - 1);
            filled[end] = (index, rest);
            end += usize::from(rest != 0);
        }
    }
    row_ids
}
