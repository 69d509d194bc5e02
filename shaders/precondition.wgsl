// The gradient, and the EM step that it gives. The totals are those of `Precondition`.

struct Params { items: u32, has_penalty: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> image: array<f32>;
@group(0) @binding(2) var<storage, read> sensitivity: array<f32>;
@group(0) @binding(3) var<storage, read> back: array<f32>;
@group(0) @binding(4) var<storage, read> cost: array<f32>;
@group(0) @binding(5) var<storage, read> stiffness: array<f32>;
@group(0) @binding(6) var<storage, read_write> gradient: array<f32>;
@group(0) @binding(7) var<storage, read_write> scaled: array<f32>;

fn item(i: u32) {
    let slope = back[i] - cost[i];
    let step = image[i] * over(slope, sensitivity[i] + 0.5 * f32(params.has_penalty) * stiffness[i] * image[i]);
    add_to(0u, step * slope);
    add_to(1u, step * (slope - gradient[i]));
    gradient[i] = slope;
    scaled[i] = step;
}
