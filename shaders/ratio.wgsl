// The E-step in data space: factor * counts / mean, ready to be back projected.

struct Params { items: u32, has_factors: u32, has_background: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(5) var<storage, read_write> ratio: array<f32>;

fn item(i: u32) {
    ratio[i] = over(factor(i) * counts[i], mean(i));
}
