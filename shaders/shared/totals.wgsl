// The entry point of a kernel with totals. Each workgroup leaves one partial result, and a second
// pass (`finish.wgsl`) joins those. The order is fixed, so results repeat.
//
// The host defines SUMS and TOTALS: totals below SUMS are sums, and the others maxima.

@group(0) @binding(15) var<storage, read_write> partials: array<f32>;

// Where this dispatch writes in `partials`.
var<private> first_partial = 0u;
var<private> running: array<f32, TOTALS>;
var<workgroup> exchange: array<f32, WORKGROUP>;

fn add_to(total: u32, value: f32) {
    running[total] += value;
}

fn keep_largest(total: u32, value: f32) {
    running[total] = max(running[total], value);
}

fn join(total: u32, a: f32, b: f32) -> f32 {
    return select(max(a, b), a + b, total < SUMS);
}

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    for (var i = group.x * WORKGROUP + thread; i < params.items; i += groups.x * WORKGROUP) {
        item(i);
    }
    for (var total = 0u; total < TOTALS; total++) {
        exchange[thread] = running[total];
        for (var half = WORKGROUP / 2u; half > 0u; half /= 2u) {
            workgroupBarrier();
            if thread < half {
                exchange[thread] = join(total, exchange[thread], exchange[thread + half]);
            }
        }
        if thread == 0u {
            partials[first_partial + group.x * TOTALS + total] = exchange[0];
        }
        workgroupBarrier();
    }
}
