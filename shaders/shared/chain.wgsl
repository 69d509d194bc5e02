// A series cut into chunks, one for each thread. Sixteen chunks are interleaved, so that
// neighbouring threads read neighbouring values. The kernels' own arrays start at binding 2.
//
// A pair of states is a vec4f, in the order (previous, current) = 00, 01, 10, 11.

struct Params {
    items: u32,
    steps: u32,
    chunk: u32,
    level0: f32,
    level1: f32,
    phi: f32,
    half_precision: f32,
    p00: f32,
    p01: f32,
    p10: f32,
    p11: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> series: array<f32>;

const LANES = 16u;

// Where a chunk's value number `row` is, in an array that has `rows` for each chunk.
fn place(chunk: u32, row: u32, rows: u32) -> u32 {
    return (chunk / LANES * rows + row) * LANES + chunk % LANES;
}

fn steps_in(chunk: u32) -> u32 {
    return min(params.chunk, params.steps - min(params.steps, chunk * params.chunk));
}

struct Step {
    // The previous value less its level, and the innovation.
    lag: vec4f,
    residual: vec4f,
    // The transition's probability times its density, over exp(-exponent).
    weight: vec4f,
    exponent: f32,
}

fn step_of(chunk: u32, step: u32) -> Step {
    let levels = vec2f(params.level0, params.level1);
    let lag = series[place(chunk, step, params.chunk + 1u)] - levels.xxyy;
    let residual = series[place(chunk, step + 1u, params.chunk + 1u)] - levels.xyxy - params.phi * lag;
    let exponents = params.half_precision * residual * residual;
    let least = min(min(exponents.x, exponents.y), min(exponents.z, exponents.w));
    let transitions = vec4f(params.p00, params.p01, params.p10, params.p11);
    return Step(lag, residual, transitions * exp(max(least - exponents, vec4f(-55.0))), least);
}

// A row of two probabilities times a step's weights.
fn advance(row: vec2f, weight: vec4f) -> vec2f {
    return row.x * weight.xy + row.y * weight.zw;
}
