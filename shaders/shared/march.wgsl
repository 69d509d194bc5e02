// Marching along a batch of views, one level of blur at a time. See `spect/kernels.rs` for the
// arrays. The kernels' own start at binding 5.

struct Params {
    items: u32,
    // Bins and lanes of a sheet, with its margins.
    lines: u32,
    lanes: u32,
    margin: u32,
    planes: u32,
    width: u32,
    // The slices that are reconstructed.
    first_live: u32,
    end_live: u32,
    level: u32,
    levels: u32,
    attenuates: u32,
    bin_variance: f32,
    row_variance: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> before: array<f32>;
@group(0) @binding(2) var<storage, read> index: array<f32>;
@group(0) @binding(3) var<storage, read> entries: array<f32>;
@group(0) @binding(4) var<storage, read> attenuation: array<f32>;

// One value of the sheet before, blurred. The rim of a sheet absorbs what reaches it.
fn blurred(i: u32) -> f32 {
    let place = vec2u(i / params.lanes % params.lines, i % params.lanes);
    if any(place == vec2u()) || any(place + 1u == vec2u(params.lines, params.lanes)) {
        return 0.0;
    }
    let across = vec3f(0.5, -1.0, 0.5) * params.bin_variance + vec3f(0.0, 1.0, 0.0);
    let along = vec3f(0.5, -1.0, 0.5) * params.row_variance + vec3f(0.0, 1.0, 0.0);
    var sum = 0.0;
    for (var line = 0u; line < 3u; line++) {
        let middle = i + line * params.lanes - params.lanes;
        sum += across[line] * dot(along, vec3f(before[middle - 1u], before[middle], before[middle + 1u]));
    }
    return sum;
}

// The planes of this level in an item's view, or none on the rim of its line.
fn level_planes(i: u32) -> vec2u {
    let at = i / (params.lanes * params.lines) * (params.levels + 1u) + params.level;
    let is_inner = i % params.lanes - 1u < params.lanes - 2u;
    return select(vec2u(), vec2u(u32(index[at]), u32(index[at + 1u])), is_inner);
}

// The entries of one cell of an item's ray.
fn cell(i: u32, plane: u32) -> vec2u {
    let views = params.items / (params.lanes * params.lines);
    let at = views * (params.levels + 1u) + i / params.lanes * params.planes + plane;
    return vec2u(u32(index[at]), u32(index[at + 1u]));
}

// The lanes of the two end slices.
fn end_lanes() -> vec2u {
    return params.margin + vec2u(params.first_live, params.end_live - 1u);
}

// The body goes on beyond the bed, so a lane beyond an end slice has that slice's voxels.
fn voxel(i: u32, entry: u32) -> u32 {
    let ends = end_lanes();
    return u32(entries[2u * entry]) * params.width + clamp(i % params.lanes, ends.x, ends.y) - params.margin;
}

// How much one cell attenuates.
fn thickness(i: u32, cell: vec2u) -> f32 {
    var sum = 0.0;
    for (var entry = cell.x; entry < cell.y && params.attenuates != 0u; entry++) {
        // A voxel in air is marked by a fraction.
        if fract(entries[2u * entry]) == 0.0 {
            sum += abs(entries[2u * entry + 1u]) * attenuation[voxel(i, entry)];
        }
    }
    return sum;
}
