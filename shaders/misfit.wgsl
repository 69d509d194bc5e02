// How far the means are from the counts. The totals are the fields of `Misfit`.

struct Params { items: u32, has_factors: u32, has_background: u32 }

@group(0) @binding(0) var<uniform> params: Params;

fn item(i: u32) {
    let y = counts[i];
    let expected = mean(i);
    if expected > 0.0 {
        add_to(0u, divergence(y, expected));
        add_to(1u, y * additive(i) / expected);
    } else if y > 0.0 {
        add_to(2u, y);
        add_to(3u, divergence(y, 1.0) - 1.0);
    }
}
