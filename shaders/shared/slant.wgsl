// Oblique tubes through the slabs of a batch of views. See `pet/kernels.rs` for the arrays.

struct Params {
    items: u32,
    first_view: u32,
    views: u32,
    room: u32,
    bins: u32,
    slabs: u32,
    planes: u32,
    sinograms: u32,
    segments: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> tubes: array<f32>;

const CHUNK = 32u;

struct Segment { first: u32, strands: i32, stride: u32, lowest: f32, obliqueness: f32 }

fn segment(number: u32) -> Segment {
    let at = 2u * params.bins + 5u * number;
    return Segment(u32(tubes[at]), i32(tubes[at + 1u]), u32(tubes[at + 2u]), tubes[at + 3u], tubes[at + 4u]);
}

// The plane at which a segment's first strand crosses a slab.
fn height(segment: Segment, bin: u32, slab: u32) -> f32 {
    return segment.lowest + segment.obliqueness * tubes[2u * bin] * (f32(slab) - 0.5 * f32(params.slabs - 1u));
}

// A strand's share of its tube, times the lengthening by its tilt.
fn gain(segment: Segment, bin: u32) -> f32 {
    let tilt = segment.obliqueness * tubes[2u * bin + 1u];
    return sqrt(1.0 + tilt * tilt) / f32(segment.stride);
}
