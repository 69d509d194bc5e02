// A roughness penalty over each voxel's neighbours. The outputs and totals are those of `Penalty`.

struct Params {
    items: u32,
    rows: u32,
    columns: u32,
    width: u32,
    slices: u32,
    // 0 is quadratic, 1 Huber and 2 relative difference. `edge` is the last two's parameter.
    potential: u32,
    edge: f32,
    beta: f32,
    // Spacings over that of the columns. A slice spacing of 0 leaves slices apart.
    row_spacing: f32,
    slice_spacing: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> image: array<f32>;
@group(0) @binding(2) var<storage, read> sensitivity: array<f32>;
@group(0) @binding(3) var<storage, read_write> cost: array<f32>;
@group(0) @binding(4) var<storage, read_write> stiffness: array<f32>;

// The potential, its slope in a, and a bound on its curvature in a.
fn pair(a: f32, b: f32) -> vec3f {
    let difference = a - b;
    let size = abs(difference);
    if params.potential == 2u {
        let scale = over(1.0, a + b + params.edge * size);
        let relative = difference * scale;
        let nearest = max(0.5 * a, b);
        let at_half = 0.5 * a + b + params.edge * abs(0.5 * a - b);
        let steepest = over(1.0, min(at_half, nearest + b + params.edge * (nearest - b)));
        let share = b * steepest;
        return vec3f(difference * relative, relative * (1.0 + 2.0 * b * scale), 8.0 * share * share * steepest);
    }
    if params.potential == 1u && size > params.edge {
        return params.edge * vec3f(size - 0.5 * params.edge, sign(difference), 1.0 / size);
    }
    return vec3f(0.5 * difference * difference, difference, 1.0);
}

fn item(i: u32) {
    let sides = vec3u(params.slices, params.rows, params.columns);
    let pixel = i / params.width;
    let slice = pixel / (sides.y * sides.z) * params.width + i % params.width;
    let here = vec3u(slice, pixel / sides.z % sides.y, pixel % sides.z);
    var sums = vec3f();
    for (var n = 0; n < 27 && sensitivity[i] > 0.0; n++) {
        let step = vec3i(n / 9, n / 3 % 3, n % 3) - 1;
        // One step before the first wraps round to beyond the last.
        let there = here + bitcast<vec3u>(step);
        if n == 13 || any(there >= sides) || (step.x != 0 && params.slice_spacing == 0.0) {
            continue;
        }
        let j = ((there.x / params.width * sides.y + there.y) * sides.z + there.z) * params.width + there.x % params.width;
        if sensitivity[j] > 0.0 {
            let distance = length(vec3f(step) * vec3f(params.slice_spacing, params.row_spacing, 1.0));
            sums += params.beta / distance * pair(image[i], image[j]);
        }
    }
    cost[i] = sensitivity[i] + sums.y;
    stiffness[i] = 2.0 * sums.z;
    add_to(0u, 0.5 * sums.x);
    add_to(1u, f32(image[i] > 0.0 && sensitivity[i] + sums.y <= 0.0));
}
