// Sums each tube through the slabs of its ray. The data's other views stay.

@group(0) @binding(2) var<storage, read> cells: array<f32>;
@group(0) @binding(3) var<storage, read_write> data: array<f32>;

// The body goes on beyond the end planes as it is in them.
fn cell(row: u32, plane: i32) -> f32 {
    let p = u32(clamp(plane, 0, i32(params.planes) - 1));
    return cells[(p / CHUNK * params.room * params.bins * params.slabs + row) * CHUNK + p % CHUNK];
}

fn item(i: u32) {
    let ray = i / params.sinograms;
    let sinogram = i % params.sinograms;
    var number = 0u;
    while number + 1u < params.segments && segment(number + 1u).first <= sinogram {
        number++;
    }
    let own = segment(number);
    var sum = 0.0;
    for (var slab = 0u; slab < params.slabs; slab++) {
        let lowest = height(own, ray % params.bins, slab);
        let plane = i32(floor(lowest)) + i32((sinogram - own.first) * own.stride);
        let row = ray * params.slabs + slab;
        sum += (1.0 - fract(lowest)) * cell(row, plane) + fract(lowest) * cell(row, plane + i32(own.stride));
        if own.stride == 2u {
            sum += cell(row, plane + 1);
        }
    }
    data[params.first_view * params.bins * params.sinograms + i] = gain(own, ray % params.bins) * sum;
}
