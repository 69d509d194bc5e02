//! Damages the formats that we parse ourselves. Every outcome must be a finite image or a clear error.
//!
//! `RECON_FUZZ_SECONDS=600 cargo test --test suite fuzz -- --nocapture` goes on for that long.

use std::time::{Duration, Instant};

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use recon::jobs::{self, Silent, info, reconstruct};

use crate::support::*;

const QUICK_CASES: usize = 1500;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "", "0", "-0", "1", "-1", "2", "3", "7", "64", "255", "2048", "65536", "268435456", "1000000000",
    "2147483648", "-2147483648", "4294967297", "18446744073709551615", "0.5", "1,5", "1e-3", "1e-30",
    "1e-320", "1e30", "1e308", "-1e308", "nan", "inf", "{", "}", "{}", "{1,2}", "{0,0,0}", ":=", ";",
    "\\", "%", "\0", "é", "\u{feff}", "CW", "PET", "float", "signed integer", "BIGENDIAN", "arc correction",
    "array", "pattern", "symmetric", "integer",
];

/// Keys that the files to be damaged do not have.
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "data offset in bytes", "data starting block", "number of detector heads", "number of energy windows",
    "energy window lower level [1]", "energy window upper level [1]", "time per projection (sec)",
    "Radii", "orbit", "image scaling factor [1]", "NUD/rescale intercept", "total number of images",
    "number of images/energy window", "matrix size [5]", "number of time frames", "originating system",
    "centre_of_rotation", "X_offset", "number of slices", "slice thickness (pixels)", "process status",
];

fn damage(text: &str, random: &mut ChaCha8Rng) -> Vec<u8> {
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    for _ in 0..*[1, 1, 2, 2, 3, 6].choose(random).unwrap() {
        let [line, other] = [(); 2].map(|()| random.random_range(0..lines.len()));
        let word = WORDS.choose(random).unwrap();
        match random.random_range(0..10) {
            0 => lines[line].clear(),
            1 => lines.insert(line, lines[other].clone()),
            2 => lines.swap(line, other),
            3 => lines.insert(line, format!("{} := {word}", KEYS.choose(random).unwrap())),
            _ => {
                let (key, value) =
                    lines[line].split_at(lines[line].find(":=").map_or(0, |at| at + 2));
                let mut items: Vec<_> =
                    value.trim().split_inclusive([' ', ',', '{', '}']).map(String::from).collect();
                if let Some(last) = items.len().checked_sub(1) {
                    let item = &mut items[random.random_range(0..=last)];
                    item.replace_range(..item.trim_end_matches([' ', ',', '{', '}']).len(), word);
                }
                lines[line] = format!("{key}{}", items.concat());
            }
        }
    }
    let mut bytes = (lines.join("\n") + "\n").into_bytes();
    let at = random.random_range(0..bytes.len());
    match random.random_range(0..12) {
        0 => bytes.truncate(at),
        1 => bytes[at] = random.random(),
        _ => {}
    }
    bytes
}

/// Describes the file and, if it is small enough, uses it.
fn try_file(folder: &Folder, name: &str, arguments: &str) -> recon::Result<()> {
    let described = info::run(&parse(folder, name))?;
    let len = |shape: &[usize]| shape.iter().map(|&side| side as f64).product::<f64>();
    if len(&described.shape).max(described.image_shape.map_or(0.0, |shape| len(&shape))) < 1e6 {
        let mut options: reconstruct::Options =
            parse(folder, &format!("{arguments} --iterations 1 --threads 1"));
        options.caller = jobs::Caller { takes_result: true, ..Default::default() };
        assert!(reconstruct::run(&options, &Silent)?.image().iter().all(|value| value.is_finite()));
    }
    Ok(())
}

/// A word that names a file in the folder stands for it.
fn parse<T: clap::Args>(folder: &Folder, arguments: &str) -> T {
    let words = arguments
        .split(' ')
        .map(|word| Some(folder.path(word)).filter(|path| path.exists()).unwrap_or(word.into()));
    let command = T::augment_args(clap::Command::new("recon").no_binary_name(true));
    T::from_arg_matches(&command.get_matches_from(words)).unwrap()
}

/// Each use is a sound file, and the arguments that read its damaged copy, `bad.*`.
fn fuzz(folder: &Folder, uses: &[(&str, &str)]) {
    let seconds = std::env::var("RECON_FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (random, started) = (&mut seeded(seconds), Instant::now());
    let (mut outcomes, mut slowest) = ([0; 2], Duration::ZERO);
    while outcomes[0] + outcomes[1] < QUICK_CASES || started.elapsed().as_secs() < seconds {
        let &(sound, arguments) = uses.choose(random).unwrap();
        let (name, bytes) = (
            format!("bad.{}", sound.rsplit('.').next().unwrap()),
            damage(&folder.text(sound), random),
        );
        folder.write(&name, &bytes);
        let (text, begun) = (String::from_utf8_lossy(&bytes), Instant::now());
        let outcome = std::panic::catch_unwind(|| {
            try_file(folder, &name, arguments).map_err(|error| error.to_string())
        });
        let outcome = outcome.unwrap_or_else(|_| panic!("{arguments} failed on:\n{text}"));
        if let Err(message) = &outcome {
            assert!(message.len() < 1000 && !message.contains('\n'), "{message:?} for:\n{text}");
        }
        outcomes[usize::from(outcome.is_err())] += 1;
        slowest = slowest.max(begun.elapsed());
    }
    println!("{uses:?}: {outcomes:?} were used and refused; the slowest took {slowest:.2?}");
    assert!(outcomes.iter().all(|&count| count > QUICK_CASES / 20), "{outcomes:?}");
}

#[test]
fn interfile() {
    let folder = Folder::new();
    folder.save("mu.npy", &ndarray::Array3::from_elem((3, 8, 8), 0.15));
    folder.run("simulate --phantom mu.npy --radius 60 --pixel-size 8 --views 6 -o spect.hs");
    folder.run("spect.hs --start mu.npy --iterations 0 -o mu.hv");
    folder.write(
        "template.hs",
        "!INTERFILE :=\ntype of data := PET\napplied corrections := {None}\nnumber of rings := 2\n\
         number of detectors per ring := 24\ninner ring diameter (cm) := 20\ndistance between rings (cm) := 1\n\
         matrix axis label [1] := tangential coordinate\nmatrix axis label [2] := view\n\
         matrix axis label [3] := axial coordinate\nmatrix axis label [4] := segment\n\
         matrix size [1] := 9\nmatrix size [2] := 12\nmatrix size [3] := {1,2,1}\nmatrix size [4] := 3\n\
         minimum ring difference per segment := {-1,0,1}\nmaximum ring difference per segment := {-1,0,1}\n",
    );
    folder.run("simulate --phantom torso.png --template template.hs -o pet.hs");
    fuzz(
        &folder,
        &[
            ("spect.hs", "bad.hs --psf-sigma 2,0.02"),
            ("pet.hs", "bad.hs"),
            ("mu.hv", "spect.hs --mu bad.hv"),
        ],
    );
}

#[test]
fn matrix_market() {
    let folder = Folder::new();
    folder.write("y.csv", "3\n4\n0\n9\n");
    for name in ["matrix_integer.mtx", "matrix_dense.mtx", "symmetric.mtx"] {
        folder.write(name, std::fs::read(fixture(&format!("peers/{name}"))).unwrap());
    }
    let arguments = "y.csv --matrix bad.mtx";
    fuzz(
        &folder,
        &["matrix_integer.mtx", "matrix_dense.mtx", "symmetric.mtx"].map(|name| (name, arguments)),
    );
}
