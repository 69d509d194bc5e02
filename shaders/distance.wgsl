// Three distances from an image to a goal. The totals are those of `Distance`.

struct Params { items: u32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> image: array<f32>;
@group(0) @binding(2) var<storage, read> sensitivity: array<f32>;
@group(0) @binding(3) var<storage, read> goal: array<f32>;

fn item(i: u32) {
    let pixel = max(image[i], VANISHING);
    let error = log_ratio(pixel, goal[i]);
    add_to(0u, (image[i] - goal[i]) * (image[i] - goal[i]));
    add_to(1u, sensitivity[i] * goal[i] * error * error);
    add_to(2u, sensitivity[i] * divergence(goal[i], pixel));
}
