// The weight of a pixel in a bin. Its shadow is a trapezoid, measured from its lower foot.

struct Fan {
    // The foot of the pixel at (x, y) half pixels falls dot(coarse + fine, (x, y, 1)) bins past the
    // fan's first. `coarse` has so few digits that its sum is exact, however large the image.
    coarse: vec3f,
    first_ray: u32,
    fine: vec3f,
    touching: f32,
    short: f32,
    long: f32,
    height: f32,
    curvature: f32,
}

@group(0) @binding(1) var<storage, read> fans: array<Fan>;

// 1 for chord lengths, and 0 for areas.
override LINES: u32;

// From a pixel's foot to the centre of a bin.
fn distance_to(fan: Fan, pixel: vec2f, bin: f32) -> f32 {
    let place = vec3f(pixel, 1.0);
    // A compiler may regroup sums, but not across `floor`.
    let coarse = dot(fan.coarse, place);
    let whole = floor(coarse);
    return f32(i32(bin) - i32(whole)) - (fract(coarse) + dot(fan.fine, place));
}

// How far outside a shadow a bin's centre may be, and still have weight.
fn margin(fan: Fan) -> f32 {
    return select(0.5, fan.touching, LINES == 1u);
}

fn area(fan: Fan, distance: f32) -> f32 {
    let within = clamp(distance, 0.0, fan.short + fan.long);
    let rise = min(within, fan.short);
    let fall = max(within - fan.long, 0.0);
    return (within - rise) * fan.height + fan.curvature * (rise * rise - fall * fall);
}

fn weight(fan: Fan, distance: f32) -> f32 {
    // The shadow is symmetric, and a small weight is most exact from its own end.
    let inside = min(distance, fan.short + fan.long - distance);
    if LINES == 0u {
        return max(area(fan, inside + 0.5) - area(fan, inside - 0.5), 0.0);
    }
    if fan.curvature > 0.0 {
        return clamp(2.0 * inside * fan.curvature, 0.0, fan.height);
    }
    // A ray along an edge is shared by the pixels on either side.
    return fan.height * select(f32(inside > 0.0), 0.5, abs(inside) < fan.touching);
}
