//! Bad input gets one line that names the file and the cause, and nothing is written.

use ndarray::Array2;

use crate::support::*;

fn folder_with_scan() -> Folder {
    let folder = Folder::new();
    folder.save("y.npy", &Array2::ones((6, 5)));
    folder
}

#[test]
fn bad_arrays() {
    let folder = folder_with_scan();
    folder.write("nan.csv", "1,2,3\n4,NaN,6\n");
    folder.refuses("nan.csv --arc 180", 1, &["nan.csv", "[1, 1]", "not finite"]);
    folder.write("inf.csv", "1,2,inf\n4,5,6\n");
    folder.refuses("inf.csv --arc 180", 1, &["inf.csv", "not finite"]);
    folder.write("text.csv", "1,2,3\n\n4,five,6\n");
    folder.refuses("text.csv --arc 180", 1, &["text.csv", "line 3", "five"]);
    folder.write("ragged.csv", "1,2,3\n4,5\n7,8,9\n");
    folder.refuses("ragged.csv --arc 180", 1, &["ragged.csv", "line 2"]);
    folder.write("cut.npy", &folder.bytes("y.npy")[..150]);
    folder.refuses("cut.npy --arc 180", 1, &["cut.npy", "cut off"]);
    folder.refuses("absent.npy --arc 180", 1, &["absent.npy"]);

    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (3000000, 4000000), }\n";
    folder.write(
        "huge.npy",
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat(),
    );
    folder.refuses("huge.npy --arc 180", 1, &["huge.npy", "TB"]);
}

#[test]
fn companions_that_do_not_fit() {
    let folder = folder_with_scan();
    folder.save("other.npy", &Array2::ones((5, 6)));
    for option in ["--factors", "--background", "--start"] {
        folder.refuses(&format!("y.npy --arc 180 {option} other.npy"), 1, &["other.npy", "shape"]);
    }
    folder.save("zeros.npy", &Array2::zeros((5, 5)));
    folder.refuses("y.npy --arc 180 --start zeros.npy", 1, &["zeros.npy", "all zeros"]);
    folder.write("angles.txt", "0\n30\n60\n90\n120\n");
    folder.refuses("y.npy --angles angles.txt", 1, &["angles.txt", "6 views", "--layout"]);
}

#[test]
fn bad_matrices() {
    let folder = Folder::new();
    folder.write("y.csv", "3\n4\n");
    for (body, cause) in [
        ("2 2 2\n1 1 1\n2 2 -1\n", "negative"),
        ("2 2 2\n1 1 1\n2 2 nan\n", "not finite"),
        ("2 2 2\n1 1 1\n3 2 1\n", "line 4"),
        ("2 2 2\n1 1 1\n", "cut off"),
        ("", "cut off"),
        ("3 2 1\n1 1 1\n", "3 by 2"),
        ("2 2 9000000000000\n1 1 1\n", "9000000000000"),
    ] {
        folder.write("p.mtx", format!("%%MatrixMarket matrix coordinate real general\n{body}"));
        folder.refuses("y.csv --matrix p.mtx", 1, &["p.mtx", cause]);
    }
}

#[test]
fn a_job_too_large_is_refused_before_it_starts() {
    let folder = Folder::new();
    folder.save("wide.npy", &Array2::ones((2, 30_000)));
    folder.refuses("--phantom shepp.png --size 30000 --views 50000", 1, &["memory"]);
    folder.refuses("wide.npy --arc 180 --size 40000", 2, &["limit"]);
}

#[test]
fn outputs_are_checked_before_the_run() {
    let folder = folder_with_scan();
    let endless = "y.npy --arc 180 --iterations 100000000000";
    folder.refuses(
        &format!("{endless} -o nowhere/a.npy"),
        1,
        &["nowhere/a.npy", "cannot be written"],
    );
    folder.refuses(&format!("{endless} -o a.xyz"), 2, &["a.xyz", ".npy"]);
    folder.refuses(&format!("{endless} -o ./y.npy"), 2, &["y.npy", "input"]);
    std::fs::hard_link(folder.path("y.npy"), folder.path("same.npy")).unwrap();
    folder.refuses(&format!("{endless} -o same.npy"), 2, &["same.npy", "input"]);
}

#[test]
fn options_that_do_not_go_together_are_named() {
    let folder = folder_with_scan();
    folder.refuses("y.npy --arc 180 --seed 1", 2, &["--seed"]);
    folder.refuses("y.npy --arc 180 --matrix p.mtx", 2, &["--arc", "--matrix"]);
    folder.refuses("y.npy --arc 180 --backend gpu --precision f64", 2, &["--backend gpu", "f64"]);
    folder.refuses("y.npy --arc 180 --centre 9", 2, &["--centre", "off the detector"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_limit_on_address_space_is_respected() {
    let folder = Folder::new();
    folder.save("wide.npy", &Array2::ones((1, 12_000)));
    let script = "ulimit -v 3000000 && exec \"$0\" wide.npy --arc 180 --threads 2";
    let output = std::process::Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_recon")])
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("of memory"));
}

#[test]
fn interfile_data_are_neither_guessed_nor_overwritten() {
    let folder = Folder::new();
    folder.write("rods_sinogram.s", "precious");
    let saved = folder.run("simulate --phantom rods.png --size 16 --radius 99 --pixel-size 4");
    assert_eq!(saved["outputs"][1], "rods_sinogram-2.hs");
    assert_eq!(folder.text("rods_sinogram.s"), "precious");

    folder
        .write("bare.hs", folder.text("rods_sinogram-2.hs").replace("!number format := float", ""));
    folder.refuses("bare.hs", 1, &["number format"]);
}

#[test]
fn a_slip_of_the_hand_gets_a_hint() {
    let folder = Folder::new();
    folder.refuses("verfy", 1, &["verfy", "--help"]);
    folder.refuses("--phantom shepp", 1, &["shepp.png"]);
    folder.refuses(
        "simulate --phantom rods.png -o scan.hs",
        2,
        &["--radius", "--template ecat953.hs"],
    );
    let pet = folder.run("simulate --phantom rods.png --template ecat953.hs --size 9 -o scan.hs");
    assert_eq!(numbers(&pet["shape"]), [192.0, 256.0, 160.0]);
}
