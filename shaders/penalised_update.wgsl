// De Pierro's M-step: each voxel moves to the maximum of its own part of the surrogate.

struct Params { items: u32, relaxation: f32, least_share: f32, floor: f32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> back: array<f32>;
@group(0) @binding(2) var<storage, read> cost: array<f32>;
@group(0) @binding(3) var<storage, read> stiffness: array<f32>;
@group(0) @binding(4) var<storage, read_write> image: array<f32>;

fn item(i: u32) {
    let voxel = image[i];
    let multiplier = max(back[i], 0.0);
    let stiff = stiffness[i] * voxel;
    let linear = cost[i] - stiff;
    let root = sqrt(linear * linear + 4.0 * stiff * multiplier);
    let best = select(over(root - linear, 2.0 * stiffness[i]), voxel * over(2.0 * multiplier, linear + root), linear > 0.0);
    let lowest = select(0.0, params.floor, voxel > 0.0 || back[i] > cost[i]);
    let least = max(params.least_share * voxel, lowest);
    let next = max((1.0 - params.relaxation) * voxel + params.relaxation * best, least);
    image[i] = select(next, 0.0, next < VANISHING);
}
