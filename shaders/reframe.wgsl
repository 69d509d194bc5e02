// Copies a batch of views between frames with and without margins. The output's other views stay.

struct Params {
    items: u32, views: u32, bins: u32, rows: u32,
    in_first: u32, in_lines: u32, in_lanes: u32, in_line_margin: u32, in_lane_margin: u32,
    first: u32, lines: u32, lanes: u32, line_margin: u32, lane_margin: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> input: array<f32>;
@group(0) @binding(2) var<storage, read_write> output: array<f32>;

fn item(i: u32) {
    let view = i / (params.lines * params.lanes);
    // Before the first, each of these wraps round to beyond the last.
    let bin = i / params.lanes % params.lines - params.line_margin;
    let row = i % params.lanes - params.lane_margin;
    let at = params.first * params.lines * params.lanes + i;
    output[at] = 0.0;
    if bin < params.bins && row < params.rows {
        let line = (params.in_first + view) * params.in_lines + params.in_line_margin + bin;
        output[at] = input[line * params.in_lanes + params.in_lane_margin + row];
    }
}
