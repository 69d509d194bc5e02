// Away from the detector: blurs the sheet once more, and leaves it attenuated in this level's cells.

@group(0) @binding(5) var<storage, read_write> sheet: array<f32>;
@group(0) @binding(6) var<storage, read_write> path: array<f32>;
@group(0) @binding(7) var<storage, read_write> cells: array<f32>;

fn item(i: u32) {
    let sum = blurred(i);
    let value = select(sum, 0.0, abs(sum) < VANISHING);
    var behind = path[i];
    let planes = level_planes(i);
    for (var plane = planes.x; plane < planes.y; plane++) {
        let own = thickness(i, cell(i, plane));
        cells[(i / params.lanes * params.planes + plane) * params.lanes + i % params.lanes] = value * exp(-behind - 0.5 * own);
        behind += own;
    }
    sheet[i] = value;
    path[i] = behind;
}
