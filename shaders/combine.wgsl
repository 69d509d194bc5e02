// total = keep * total + gain * term

struct Params { items: u32, keep: f32, gain: f32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> term: array<f32>;
@group(0) @binding(2) var<storage, read_write> total: array<f32>;

fn item(i: u32) {
    total[i] = params.keep * total[i] + params.gain * term[i];
}
