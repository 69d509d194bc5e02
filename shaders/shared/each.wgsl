// The entry point of a kernel without totals: a thread for each item.

@compute @workgroup_size(WORKGROUP)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let i = workgroup_number(group, groups) * WORKGROUP + thread;
    if i < params.items {
        item(i);
    }
}
