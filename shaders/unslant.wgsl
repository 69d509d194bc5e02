// Gives each cell the tubes that pass through it.

@group(0) @binding(2) var<storage, read> data: array<f32>;
@group(0) @binding(3) var<storage, read_write> cells: array<f32>;

fn strand(ray: u32, segment: Segment, number: i32) -> f32 {
    if number < 0 || number >= segment.strands {
        return 0.0;
    }
    return data[(params.first_view * params.bins + ray) * params.sinograms + segment.first + u32(number) / segment.stride];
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
        let mixed = (1.0 - fract(lowest)) * strand(ray, own, below) + fract(lowest) * strand(ray, own, below - 1);
        sum += gain(own, ray % params.bins) * mixed;
    }
    cells[i] = sum;
}
