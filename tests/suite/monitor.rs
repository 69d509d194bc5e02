//! The monitor of a run, and the files that record it.

use serde_json::Value;

use crate::support::*;

fn history(folder: &Folder, arguments: &str) -> (Value, Vec<Value>) {
    let facts = folder.run(&format!("{arguments} --history h.json -o a.npy"));
    (facts, serde_json::from_str(&folder.text("h.json")).unwrap())
}

fn column(rows: &[Value], name: &str) -> Vec<f64> {
    rows.iter().filter_map(|row| row[name].as_f64()).collect()
}

#[test]
fn figures_match_their_definitions() {
    let folder = Folder::new();
    let counts = folder.image("simulate --phantom torso.png --size 11 --views 17 --counts 3e4");
    let background = counts.mapv(|_| 7.0);
    folder.save("y.npy", &counts);
    folder.save("b.npy", &background);
    let scan = "y.npy --arc 180 --background b.npy --precision f64";
    let (_, rows) = history(&folder, &format!("{scan} --iterations 6 --save-matrix p.npz"));
    let matrix = recon::io::read_matrix(&folder.path("p.npz"), counts.len()).unwrap();
    let plain = Reference {
        background: background.flatten().to_vec(),
        ..Reference::new(matrix, counts.flatten().to_vec())
    };

    let (before, image, sensitivity) = (plain.ml_em(5), plain.ml_em(6), plain.back(|_| 1.0));
    let seen = || (0..image.len()).filter(|&pixel| sensitivity[pixel] > 0.0);
    let step: f64 =
        seen().map(|i| sensitivity[i] * image[i] * (image[i] / before[i]).ln().powi(2)).sum();
    let (means, total) = (plain.means(&image), counts.sum());
    let back = plain.back(|row| plain.counts[row] / means[row]);
    let largest = seen().map(|i| back[i] / sensitivity[i]).fold(0.0, f64::max);
    let from_background: f64 =
        plain.counts.iter().zip(&means).map(|(y, mean)| y * 7.0 / mean).sum();
    let gap = total * (largest.ln() - 1.0)
        + seen().map(|i| sensitivity[i] * image[i]).sum::<f64>()
        + from_background / largest;
    for (name, expected) in
        [("log_likelihood", plain.log_likelihood(&image)), ("step", step.sqrt()), ("gap", gap)]
    {
        assert_near!(number(&rows[6][name]) / expected, 1.0, 1e-10, "{name}");
    }
    assert_near!(number(&rows[6]["step_ratio"]), step.sqrt() / number(&rows[5]["step"]), 1e-10);
    assert!(rows.len() == 7 && rows[0]["step"].is_null());
    assert_eq!(folder.load("a.npy"), folder.image(&format!("{scan} --iterations 6")));
}

#[test]
fn the_gpu_and_its_slabs_measure_what_the_cpu_does() {
    let Some(_) = gpu() else { return };
    let folder = Folder::new();
    folder.save("volume.npy", &random_array([40, 13, 13], &mut seeded(8)));
    for (scan, device) in [
        ("--phantom torso.png --size 45", ""),
        ("--phantom torso.png --size 14 --views 40 --reference auto", ""),
        ("--phantom volume.npy", "--gpu-memory 0.25"),
    ] {
        let [(_, gpu), (_, cpu)] = [format!("gpu {device}"), "cpu".into()]
            .map(|on| history(&folder, &format!("{scan} --backend {on}")));
        for name in ["deviance", "step", "gap", "error", "log_norm", "divergence"] {
            let (gpu, cpu) = (column(&gpu, name), column(&cpu, name));
            assert_eq!(gpu.len(), cpu.len());
            for (gpu, cpu) in gpu.iter().zip(cpu) {
                // Each slab has its own certificate, which is tighter.
                let is_tighter = name == "gap" && !device.is_empty() && *gpu < cpu;
                assert!((gpu / cpu - 1.0).abs() < 1e-3 || is_tighter, "{scan} {name}: {gpu} {cpu}");
            }
        }
    }
}

#[test]
fn a_tolerance_stops_on_the_certified_gap() {
    let folder = Folder::new();
    let problem = "@maths/tomo_Y.csv --matrix @maths/tomo_P.mtx";
    let (facts, rows) = history(&folder, &format!("{problem} --tolerance 1e-9 --precision f64"));
    let (gaps, goal) = (column(&rows, "gap"), 1e-9 * number(&facts["counts"]));
    assert_eq!(facts["stop"], "tolerance");
    assert_eq!(gaps.iter().position(|&gap| gap <= goal), Some(gaps.len() - 1));
    assert_near!(
        number(&facts["log_likelihood"]),
        number(&fixture_json("maths/tomo.json")["loglik"]),
        goal
    );
    folder.refuses(&format!("{problem} --tolerance 1e-9"), 2, &["--tolerance", "--precision f64"]);
}

#[test]
fn noise_is_never_shown_as_a_figure() {
    let folder = Folder::new();
    folder.write("y.csv", "1.5\n2.5\n");
    folder.write("p.mtx", "%%MatrixMarket matrix array real general\n2 2\n.75\n.25\n.25\n.75\n");
    let [summary, _] =
        folder.says("y.csv --matrix p.mtx --reference auto --iterations 200 --history h.csv");
    assert!(summary.contains("below what this precision resolves"), "{summary}");
    let table = folder.text("h.csv");
    assert!(table.starts_with("iteration,log_likelihood,deviance,step,step_ratio,gap,log_norm,log_norm_ratio,divergence,unresolved\n"));
    assert!(
        table
            .ends_with(",,,,,,,,deviance step step_ratio gap log_norm log_norm_ratio divergence\n"),
        "{table}"
    );
    for line in table.lines().skip(20) {
        let ratio = line.split(',').nth(7).unwrap();
        assert!(ratio.is_empty() || (ratio.parse::<f64>().unwrap() - 0.8).abs() < 2e-3, "{line}");
    }
}

#[test]
fn a_positive_noise_free_phantom_is_its_own_reference() {
    let folder = Folder::new();
    let scan = "--phantom torso.png --size 9 --views 40 --projector line --precision f64";
    let (facts, rows) =
        history(&folder, &format!("{scan} --noise-free --floor 0.2 --iterations 20000"));
    let (ratios, gap) = (column(&rows, "log_norm_ratio"), number(&facts["one_minus_alpha"]));
    assert_eq!(facts["applicable"], true);
    assert_near!((1.0 - ratios[ratios.len() * 3 / 4]) / gap, 1.0, 0.05);

    let (facts, rows) =
        history(&folder, &format!("{scan} --counts 2000 --reference auto --iterations 400"));
    assert!(facts["applicable"] == false && column(&rows, "divergence").is_sorted_by(|a, b| a > b));
    let errors = column(&rows, "error");
    let least = number(&facts["convergence"]["least_error_iteration"]) as usize;
    assert!(least < 400 && errors.iter().all(|&error| error >= errors[least]));

    let late = folder.run(&format!("{scan} --counts 2000 --reference a.npy"));
    assert!(late["reason"].as_str().unwrap().contains("not a maximiser"));
}

/// Loads a report in a frame, moves its slider, and writes what it saw into the page.
const HARNESS: &str = r#"<iframe src="report.html" onload="
  const page = this.contentDocument, slider = page.getElementById('slider');
  const shown = () => [...page.querySelectorAll('.frame')].filter(image => image.checkVisibility() && image.naturalWidth).map(image => image.alt);
  const before = shown();
  slider.value = 1;
  slider.dispatchEvent(new Event('input'));
  document.title = [before, shown(), page.getElementById('caption').textContent, page.querySelectorAll('svg').length > 2, page.querySelectorAll('b').length, page.querySelector('h1').textContent].join('|');
"></iframe>"#;

#[cfg(unix)]
#[test]
fn reports_work_in_a_browser() {
    use std::os::unix::fs::MetadataExt;
    let folder = Folder::new();
    folder.write("harness.html", HARNESS);
    folder.save("<b>&.npy", &random_array([9, 4, 8], &mut seeded(9)));
    for (arguments, expected) in [
        ("verify", "the maximiser θ*|iteration 1|iteration 1|true|0|Convergence"),
        (
            "--phantom rods.png --size 12 --reference auto",
            "iteration 50|iteration 1|iteration 1|true|0|",
        ),
        ("<b>&.npy --arc 180", "|slice 1|slice 1|true|0|Reconstruction of &lt;b&gt;&amp;.npy<"),
    ] {
        folder.run(&format!("{arguments} --report report.html --plot figure.svg"));
        assert!(folder.text("figure.svg").starts_with("<svg"));
        assert!(
            !folder.text("report.html").replace("http://www.w3.org/2000/svg", "").contains("://")
        );

        let mut browser = std::process::Command::new("chromium");
        browser.args("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync".split(' '));
        browser.args(["--allow-file-access-from-files", "--enable-logging=stderr", "--dump-dom"]);
        // Chromium will not start as root with its sandbox on.
        browser.args(
            (folder.path("report.html").metadata().unwrap().uid() == 0).then_some("--no-sandbox"),
        );
        browser.arg(format!("--user-data-dir={}", folder.path("profile").display()));
        let Ok(output) = browser.arg(folder.path("harness.html")).output() else {
            return skip("there is no chromium on the PATH", "RECON_REQUIRE_TOOLS");
        };
        let (page, log) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(page.contains(expected) && !log.contains("CONSOLE"), "{page}\n{log}");
    }
}
