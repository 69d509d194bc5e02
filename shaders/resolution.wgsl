// Blurs an image along one axis, within the scanner's reach. The planes are mirrored at the ends.

struct Params { items: u32, axis: u32, radius: u32, side: u32, planes: u32, reach: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> taps: array<f32>;
@group(0) @binding(2) var<storage, read> input: array<f32>;
@group(0) @binding(3) var<storage, read_write> output: array<f32>;

const CHUNK = 32u;

// A place is (plane, row, column). One before the first wraps round to beyond the last.
fn is_inside(place: vec3u) -> bool {
    let doubled = 2 * vec2i(place.yz) - i32(params.side - 1u);
    return all(place < vec3u(params.planes, params.side, params.side)) && u32(dot(doubled, doubled)) <= params.reach;
}

fn item(i: u32) {
    let pixel = i / CHUNK;
    let here = vec3u(pixel / (params.side * params.side) * CHUNK + i % CHUNK, pixel / params.side % params.side, pixel % params.side);
    var sum = 0.0;
    for (var tap = 0u; tap <= 2u * params.radius && is_inside(here); tap++) {
        var there = here + select(vec3u(), vec3u(tap - params.radius), vec3u(0u, 1u, 2u) == vec3u(params.axis));
        let folded = (there.x + 2u * params.planes * CHUNK) % (2u * params.planes);
        there.x = min(folded, 2u * params.planes - 1u - folded);
        if is_inside(there) {
            sum += taps[tap] * input[((there.x / CHUNK * params.side + there.y) * params.side + there.z) * CHUNK + there.x % CHUNK];
        }
    }
    output[i] = sum;
}
