// The shape of a dispatch.

// A power of two.
override WORKGROUP: u32 = 256;

// A dimension holds only 65,535 workgroups, so long dispatches are folded into x and y.
fn workgroup_number(group: vec3u, groups: vec3u) -> u32 {
    return group.y * groups.x + group.x;
}
