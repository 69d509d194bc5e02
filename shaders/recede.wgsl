// Away from the detector: blurs the sheet once more, and leaves it attenuated in this level's cells.

@group(0) @binding(5) var<storage, read_write> sheet: array<f32>;
@group(0) @binding(6) var<storage, read_write> path: array<f32>;
@group(0) @binding(7) var<storage, read_write> cells: array<f32>;

// For an end slice, the sum of the lanes beyond it.
fn beyond(i: u32) -> f32 {
    let lane = i % params.lanes;
    let ends = end_lanes();
    var sum = 0.0;
    for (var other = 1u; other < lane && lane == ends.x; other++) {
        sum += blurred(i - lane + other);
    }
    for (var other = lane + 1u; other + 1u < params.lanes && lane == ends.y; other++) {
        sum += blurred(i - lane + other);
    }
    return sum;
}

fn item(i: u32) {
    let sum = blurred(i);
    let value = select(sum, 0.0, abs(sum) < VANISHING);
    let seen = value + beyond(i);
    var behind = path[i];
    let planes = level_planes(i);
    for (var plane = planes.x; plane < planes.y; plane++) {
        let own = thickness(i, cell(i, plane));
        cells[(i / params.lanes * params.planes + plane) * params.lanes + i % params.lanes] = seen * exp(-behind - 0.5 * own);
        behind += own;
    }
    sheet[i] = value;
    path[i] = behind;
}
