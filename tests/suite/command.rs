//! The command as a user meets it.

use ndarray::Array2;

use crate::support::*;

#[test]
fn a_built_in_phantom_runs_in_an_empty_folder() {
    let folder = Folder::new();
    let [summary, remarks] = folder.says("--phantom shepp.png");
    assert!(
        summary.contains("shepp_recon.png") && summary.contains("off the phantom"),
        "{summary}"
    );
    assert_eq!(remarks, "");
    let facts = folder.run("--phantom shepp.png --noise-free --iterations 100");
    assert_eq!(folder.files(), ["shepp_recon-2.png", "shepp_recon.png"]);
    assert_eq!((numbers(&facts["shape"]), &facts["iterations"]), (vec![256.0; 2], &100.into()));
    assert_near!(number(&facts["counts"]), 1e6, 1.0);
    assert!(number(&facts["error"]) < 0.1);
    assert!(number(&facts["setup_seconds"]) > 0.0 && number(&facts["seconds_per_iteration"]) > 0.0);
}

#[test]
fn any_picture_is_a_phantom() {
    let folder = Folder::new();
    let inside = |x: u32, y: u32| (24..33).contains(&x) && (2..9).contains(&y);
    let colour =
        image::RgbImage::from_fn(33, 20, |x, y| [0, 200 * u8::from(inside(x, y)), 0].into());
    colour.save(folder.path("shepp.png")).unwrap();
    image::DynamicImage::from(colour).into_luma16().save(folder.path("deep.png")).unwrap();
    let truth = Array2::from_shape_fn((20, 33), |(y, x)| f64::from(inside(x as u32, y as u32)));
    for name in ["shepp.png", "deep.png"] {
        let image = folder.image(&format!("--phantom {name} --noise-free --iterations 300"));
        assert_close!(&(&image * truth.sum() / image.sum()), &truth, 0.02, "{name}");
    }
}

#[test]
fn simulated_counts_are_poisson_and_seeded() {
    let folder = Folder::new();
    let simulate = |options: &str| {
        folder.image(&format!("simulate --phantom torso.png --size 64 --counts 2e5 {options}"))
    };
    let (means, counts) = (simulate("--noise-free"), simulate("--seed 3"));
    assert_near!(means.sum(), 2e5, 0.1);
    assert!(counts == simulate("--seed 3") && counts != simulate("--seed 4"));
    let scores: Vec<_> = counts
        .iter()
        .zip(&means)
        .filter(|x| *x.1 > 1.0)
        .map(|(y, m)| (y - m).powi(2) / m)
        .collect();
    assert_near!(scores.iter().sum::<f64>() / scores.len() as f64, 1.0, 0.1);
}

#[test]
fn a_saved_matrix_gives_the_same_image() {
    let folder = Folder::new();
    let scan = folder.image("simulate --phantom rods.png --size 15 --views 9");
    folder.save("y.npy", &scan);
    folder.save("list.npy", &scan.flatten());
    for matrix in ["p.mtx", "p.npz"] {
        let expected = folder.image(&format!("y.npy --arc 180 --size 15 --save-matrix {matrix}"));
        assert_close!(
            &folder.image(&format!("list.npy --matrix {matrix} --size 15x15")),
            &expected,
            1e-5
        );
    }
}

#[test]
fn outputs_follow_their_extension() {
    let folder = Folder::new();
    folder.save("scan.npy", &random_array([8, 2, 11], &mut seeded(7)));
    assert_eq!(folder.run("scan.npy --arc 180")["outputs"][0], "scan_recon.npy");
    let image = folder.load("scan_recon.npy");
    folder.run("scan.npy --arc 180 -o a.TIF");
    assert_eq!(folder.load("a.TIF"), image);
    folder.run("scan.npy --arc 180 -o a.png");
    let picture = recon::io::read_picture(&folder.path("a.png")).unwrap();
    assert_eq!(picture.shape(), [11, 22]);
    assert_near!(picture[[4, 11 + 6]] / picture[[5, 3]], image[[1, 4, 6]] / image[[0, 5, 3]], 1e-3);
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_the_iteration_in_hand() {
    use std::process::{Command, Stdio};
    let folder = Folder::new();
    let scan = "@scans/parallel/sinogram.npy --arc 180";
    // A signal that comes before the first iteration just ends the program, so wait longer and retry.
    let output = [300, 1500, 8000].into_iter().find_map(|milliseconds| {
        let mut command = folder.command(&format!("{scan} --iterations 100000000 -o a.npy --json"));
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
        Some(child.wait_with_output().unwrap()).filter(|output| output.status.code() == Some(130))
    });
    let output = output.expect("an interrupted run exits with 130");
    assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted"));
    let facts: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(facts["stop"], "interrupted");
    assert_eq!(
        folder.load("a.npy"),
        folder.image(&format!("{scan} --iterations {}", facts["iterations"]))
    );
}
