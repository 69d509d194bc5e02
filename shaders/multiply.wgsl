// One shard of a sparse matrix times a block of lanes: both projections of ML-EM.
//
// A team of threads shares a row. Neighbours in it take neighbouring vectors of one column, then
// neighbouring entries, so every read is contiguous. The host defines `Lane` (f32, vec2f or vec4f).

struct Params {
    shard_rows: u32,
    first_row: u32,
    // 1 when the first row began in the previous shard, and so is added to.
    resumes: u32,
    rows: u32,
    columns: u32,
    first_group: u32,
}

struct Entry { column: u32, weight: f32 }

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> row_starts: array<u32>;
@group(0) @binding(2) var<storage, read> entries: array<Entry>;
@group(0) @binding(3) var<storage, read> input: array<Lane>;
@group(0) @binding(4) var<storage, read_write> output: array<Lane>;

// Lanes for each column, and threads for each row: powers of two, VECTORS <= TEAM <= WORKGROUP.
override VECTORS: u32;
override TEAM: u32;

var<workgroup> sums: array<Lane, WORKGROUP>;

// z is the group of slices.
@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let row = workgroup_number(group, groups) * (WORKGROUP / TEAM) + thread / TEAM;
    let member = thread % TEAM;
    let slices = params.first_group + group.z;

    var sum = Lane();
    if row < params.shard_rows {
        let first_input = slices * params.columns * VECTORS + member % VECTORS;
        let end = row_starts[row + 1u];
        for (var k = row_starts[row] + member / VECTORS; k < end; k += TEAM / VECTORS) {
            let entry = entries[k];
            sum += entry.weight * input[first_input + entry.column * VECTORS];
        }
    }

    sums[thread] = sum;
    for (var half = TEAM / 2u; half >= VECTORS; half /= 2u) {
        workgroupBarrier();
        if member < half {
            sum += sums[thread + half];
            sums[thread] = sum;
        }
    }

    if row < params.shard_rows && member < VECTORS {
        let at = (slices * params.rows + params.first_row + row) * VECTORS + member;
        if row < params.resumes {
            sum += output[at];
        }
        output[at] = sum;
    }
}
