// One shard of a stored sparse matrix times a block of lanes: both projections of ML-EM.

struct Entry { column: u32, weight: f32 }

@group(0) @binding(1) var<storage, read> row_starts: array<u32>;
@group(0) @binding(2) var<storage, read> entries: array<Entry>;

// The part of a row's sum that falls to one of `sharers`.
fn row_share(row: u32, sharer: u32, sharers: u32) -> Lane {
    var sum = Lane();
    let end = row_starts[row + 1u];
    for (var k = row_starts[row] + sharer; k < end; k += sharers) {
        let entry = entries[k];
        sum += entry.weight * column_lanes(entry.column);
    }
    return sum;
}
