// Gives each cell the tubes that pass through it.

@group(0) @binding(2) var<storage, read> data: array<f32>;
@group(0) @binding(3) var<storage, read_write> cells: array<f32>;

fn strand(ray: u32, segment: Segment, number: i32) -> f32 {
    if number < 0 || number >= segment.strands {
        return 0.0;
    }
    return data[(params.first_view * params.bins + ray) * params.sinograms + segment.first + u32(number) / segment.stride];
}

// The sum of `count` strands from `first` inward, of which the last may count only in part.
fn outermost(ray: u32, segment: Segment, first: i32, inward: i32, count: f32) -> f32 {
    var sum = 0.0;
    for (var number = 0; f32(number) < count && number < segment.strands; number++) {
        sum += strand(ray, segment, first + inward * number) * min(count - f32(number), 1.0);
    }
    return sum;
}

fn item(i: u32) {
    let rows = params.room * params.bins * params.slabs;
    let row = i / CHUNK % rows;
    let ray = row / params.slabs;
    let plane = i / CHUNK / rows * CHUNK + i % CHUNK;
    var sum = 0.0;
    for (var number = 0u; number < params.segments && ray < params.views * params.bins && plane < params.planes; number++) {
        let own = segment(number);
        let lowest = height(own, ray % params.bins, row % params.slabs);
        let below = i32(plane) - i32(floor(lowest));
        var mixed = (1.0 - fract(lowest)) * strand(ray, own, below) + fract(lowest) * strand(ray, own, below - 1);
        // An end plane also takes what passes beyond it.
        if plane == 0u {
            mixed += outermost(ray, own, 0, 1, -lowest);
        }
        if plane + 1u == params.planes {
            mixed += outermost(ray, own, own.strands - 1, -1, lowest - 2.0 * own.lowest);
        }
        sum += gain(own, ray % params.bins) * mixed;
    }
    cells[i] = sum;
}
