// Adds to each voxel the cells that it lies in, in each view of a batch.

struct Params {
    items: u32, views: u32, lanes: u32, margin: u32, planes: u32, width: u32,
    first_live: u32, end_live: u32, keep: f32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> cells: array<f32>;
@group(0) @binding(2) var<storage, read> spots: array<f32>;
@group(0) @binding(3) var<storage, read_write> image: array<f32>;

fn item(i: u32) {
    let slice = i % params.width;
    var sum = params.keep * image[i];
    for (var view = 0u; view < params.views; view++) {
        let spot = (i / params.width * params.views + view) * 5u;
        for (var bin = 0u; bin < 3u; bin++) {
            let at = (u32(spots[spot]) + bin * params.planes) * params.lanes + params.margin + slice;
            sum += spots[spot + 2u + bin] * ((1.0 - spots[spot + 1u]) * cells[at] + spots[spot + 1u] * cells[at + params.lanes]);
        }
    }
    image[i] = select(0.0, sum, slice >= params.first_live && slice < params.end_live);
}
