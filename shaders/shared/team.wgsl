// The entry point of a matrix times a block of lanes: a team of threads for each row.
//
// Neighbours in a team take neighbouring vectors of one column, then neighbouring entries. The host
// defines `Lane` (f32, vec2f or vec4f). The matrix defines `row_share`, and binds two arrays.

struct Params {
    // The rows of this dispatch.
    own_rows: u32,
    first_row: u32,
    // 1 when the first row began in the previous dispatch, and so is added to.
    resumes: u32,
    rows: u32,
    columns: u32,
    first_group: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(3) var<storage, read> input: array<Lane>;
@group(0) @binding(4) var<storage, read_write> output: array<Lane>;

// Lanes for each column, and threads for each row: powers of two, VECTORS <= TEAM <= WORKGROUP.
override VECTORS: u32;
override TEAM: u32;

var<workgroup> sums: array<Lane, WORKGROUP>;
var<private> first_input: u32;

// This thread's vector of a column.
fn column_lanes(column: u32) -> Lane {
    return input[first_input + column * VECTORS];
}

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
    first_input = slices * params.columns * VECTORS + member % VECTORS;

    var sum = Lane();
    if row < params.own_rows {
        sum = row_share(row, member / VECTORS, TEAM / VECTORS);
    }

    sums[thread] = sum;
    for (var half = TEAM / 2u; half >= VECTORS; half /= 2u) {
        workgroupBarrier();
        if member < half {
            sum += sums[thread + half];
            sums[thread] = sum;
        }
    }

    if row < params.own_rows && member < VECTORS {
        let at = (slices * params.rows + params.first_row + row) * VECTORS + member;
        if row < params.resumes {
            sum += output[at];
        }
        output[at] = sum;
    }
}
