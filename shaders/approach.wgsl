// Toward the detector: blurs what lies beyond this level, and adds the level's attenuated activity.

@group(0) @binding(5) var<storage, read> image: array<f32>;
@group(0) @binding(6) var<storage, read_write> sheet: array<f32>;
@group(0) @binding(7) var<storage, read_write> path: array<f32>;

fn item(i: u32) {
    var sum = blurred(i);
    var ahead = path[i];
    let planes = level_planes(i);
    for (var plane = planes.y; plane > planes.x; plane--) {
        let here = cell(i, plane - 1u);
        var activity = 0.0;
        for (var entry = here.x; entry < here.y; entry++) {
            activity += max(entries[2u * entry + 1u], 0.0) * image[voxel(i, entry)];
        }
        let own = thickness(i, here);
        sum += activity * exp(0.5 * own - ahead);
        ahead -= own;
    }
    sheet[i] = select(sum, 0.0, abs(sum) < VANISHING);
    path[i] = ahead;
}
