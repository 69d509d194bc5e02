// Folds or unfolds an array: each output is the sum of the inputs that a table lists.
//
// The host defines `Lane` (f32, vec2f or vec4f). An input or output is VECTORS of them.

struct Params {
    outputs: u32,
    inputs: u32,
    first_input_group: u32,
    first_output_group: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> sources: array<u32>;
@group(0) @binding(2) var<storage, read> input: array<Lane>;
@group(0) @binding(3) var<storage, read_write> output: array<Lane>;

override VECTORS: u32;
override TERMS: u32;

// z is the group of slices.
@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let i = workgroup_number(group, groups) * WORKGROUP + thread;
    if i >= params.outputs * VECTORS {
        return;
    }
    let first_input = (params.first_input_group + group.z) * params.inputs;
    var sum = Lane();
    for (var term = 0u; term < TERMS; term++) {
        let source = sources[i / VECTORS * TERMS + term];
        if source < params.inputs {
            sum += input[(first_input + source) * VECTORS + i % VECTORS];
        }
    }
    output[(params.first_output_group + group.z) * params.outputs * VECTORS + i] = sum;
}
