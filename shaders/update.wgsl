// The Shepp-Vardi M-step: each pixel times its back-projected ratio, over its sensitivity.

struct Params { items: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> back: array<f32>;
@group(0) @binding(2) var<storage, read> sensitivity: array<f32>;
@group(0) @binding(3) var<storage, read_write> image: array<f32>;

fn item(i: u32) {
    if sensitivity[i] > 0.0 {
        let next = image[i] * (back[i] / sensitivity[i]);
        image[i] = select(next, 0.0, next < VANISHING);
    }
}
