//! Sharing views out among ordered subsets.

/// Deals `units` (views that belong together, in the order of their angles) round `count` subsets, and
/// puts those in an order in which each differs much from the ones before.
pub(super) fn deal(
    units: impl IntoIterator<Item = impl IntoIterator<Item = usize>>,
    count: usize,
) -> Vec<Vec<usize>> {
    let mut subsets = vec![Vec::new(); count];
    units.into_iter().enumerate().for_each(|(index, unit)| subsets[index % count].extend(unit));
    subsets.iter_mut().for_each(|views| views.sort_unstable());

    // The k-th visit is to the subset whose place is the rank of k golden turns.
    let turn = |visit: &usize| (*visit as f64 * (2.0 - std::f64::consts::GOLDEN_RATIO)).fract();
    let mut visits: Vec<_> = (0..count).collect();
    visits.sort_by(|a, b| turn(a).total_cmp(&turn(b)));
    let mut ordered: Vec<_> = visits.into_iter().zip(subsets).collect();
    ordered.sort_by_key(|&(visit, _)| visit);
    ordered.into_iter().map(|(_, views)| views).collect()
}

/// The views in each batch, when the largest subset is cut evenly into batches of at most `room`.
pub(super) fn batch_views(subsets: &[Vec<usize>], room: usize) -> usize {
    let largest = subsets.iter().map(Vec::len).max().unwrap_or(1);
    largest.div_ceil(largest.div_ceil(room.max(1)))
}
