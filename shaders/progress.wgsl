// The size of the last step, and the terms of the certified gap. The totals are those of `Progress`.

struct Params { items: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> image: array<f32>;
@group(0) @binding(2) var<storage, read> sensitivity: array<f32>;
@group(0) @binding(3) var<storage, read> back: array<f32>;
@group(0) @binding(4) var<storage, read> cost: array<f32>;
@group(0) @binding(5) var<storage, read_write> previous: array<f32>;

fn item(i: u32) {
    let pixel = image[i];
    let weight = sensitivity[i] * pixel;
    let step = log_ratio(pixel, previous[i]);
    previous[i] = pixel;
    add_to(0u, weight * step * step);
    add_to(1u, weight);
    add_to(2u, pixel * (cost[i] - back[i]));
    add_to(3u, f32(sensitivity[i] > 0.0 && cost[i] <= 0.0));
    keep_largest(4u, over(back[i] - cost[i], cost[i]));
}
