// Back projection with computed weights: a pixel sums the bins under its shadow in each view.

// The first pixel of each quad of two by two, in half pixels.
@group(0) @binding(2) var<storage, read> quads: array<vec2i>;

fn row_share(row: u32, sharer: u32, sharers: u32) -> Lane {
    let number = params.first_row + row;
    let pixel = vec2f(quads[number / 4u]) + vec2f(f32(2u * (number & 1u)), f32(number & 2u));
    var sum = Lane();
    for (var view = sharer; view < arrayLength(&fans); view += sharers) {
        let fan = fans[view];
        let first = max(ceil(-distance_to(fan, pixel, 0.0) - margin(fan) - 0.01), 0.0);
        let start = distance_to(fan, pixel, first);
        for (var tap = 0u; start + f32(tap) < fan.short + fan.long + margin(fan); tap++) {
            sum += weight(fan, start + f32(tap)) * column_lanes(fan.first_ray + u32(first) + tap);
        }
    }
    return sum;
}
