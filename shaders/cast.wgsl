// Forward projection with computed weights: a ray sums the pixels that it meets.

// The rectangle round the pixels.
struct Atlas {
    // Its first pixel, in half pixels, and its size in pixels.
    origin: vec2i,
    size: vec2u,
    // The number of each of its quads, row by row, or NOTHING.
    quads: array<u32>,
}

const NOTHING = 0xffffffffu;

@group(0) @binding(2) var<storage, read> atlas: Atlas;

fn fan_of(ray: u32) -> Fan {
    var view = 0u;
    for (var leap = 1u << firstLeadingBit(arrayLength(&fans)); leap > 0u; leap /= 2u) {
        if view + leap < arrayLength(&fans) && fans[view + leap].first_ray <= ray {
            view += leap;
        }
    }
    return fans[view];
}

fn row_share(row: u32, sharer: u32, sharers: u32) -> Lane {
    let fan = fan_of(params.first_row + row);
    let bin = f32(params.first_row + row - fan.first_ray);
    // The ray crosses every line of pixels along one axis, and meets a few pixels in each.
    let step = 2.0 * (fan.coarse.xy + fan.fine.xy);
    let is_upright = abs(step.x) >= abs(step.y);
    let steps = select(step.yx, step, is_upright);
    let size = select(atlas.size.yx, atlas.size, is_upright);
    let half_base = 0.5 * (fan.short + fan.long);
    let reach = (half_base + margin(fan) + 0.01) / fan.long;
    let offset = distance_to(fan, vec2f(atlas.origin), bin) - half_base;

    var sum = Lane();
    for (var line = sharer; line < size.y; line += sharers) {
        let middle = (offset - f32(line) * steps.y) / steps.x;
        let end = u32(clamp(middle + reach + 1.0, 0.0, f32(size.x)));
        for (var place = u32(max(ceil(middle - reach), 0.0)); place < end; place++) {
            let at = select(vec2u(line, place), vec2u(place, line), is_upright);
            let quad = atlas.quads[at.y / 2u * (atlas.size.x / 2u) + at.x / 2u];
            if quad != NOTHING {
                let distance = distance_to(fan, vec2f(atlas.origin + 2 * vec2i(at)), bin);
                sum += weight(fan, distance) * column_lanes(4u * quad + 2u * (at.y & 1u) + (at.x & 1u));
            }
        }
    }
    return sum;
}
