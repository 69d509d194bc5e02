// The log-likelihood's slope along a projected direction, at the length being tried.

struct Params { items: u32, has_factors: u32, has_background: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(5) var<storage, read> projected: array<f32>;
@group(0) @binding(6) var<storage, read> state: array<f32>;

fn item(i: u32) {
    let change = factor(i) * projected[i];
    add_to(0u, change * (over(counts[i], mean(i) + state[LENGTH] * change) - 1.0));
}
