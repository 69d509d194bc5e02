//! The files that cameras write, and those that we write for them.

use dicom_core::VR;
use dicom_core::value::DataSetSequence;
use dicom_dictionary_std::tags;
use dicom_object::mem::InMemElement;
use ndarray::Axis;

use crate::cameras::*;
use crate::support::*;

#[test]
fn every_protocol_and_format_gives_one_image() {
    let (folder, frames) = scanned_source();
    folder.run(&format!("{SIMULATE} -o scan.hs"));
    let expected = folder.image(&format!("scan.hs {MODEL}"));
    assert!(expected.iter().all(|&value| value <= expected[[2, 5, 13]]));
    for protocol in [
        Protocol { heads: 1, ..PLAIN },
        Protocol { sign: -1, ..PLAIN },
        Protocol { heads: 3, per_head: false, ..PLAIN },
        Protocol { rotations: 2, sign: -1, mirrored: [true, true], ..PLAIN },
        Protocol { heads: 1, rotations: 3, per_head: false, mirrored: [false, true], ..PLAIN },
    ] {
        save_protocol(&folder, &frames, protocol);
        assert_close!(&folder.image(&format!("scan.dcm {MODEL}")), &expected, 1e-4, "{protocol:?}");
        assert_close!(
            &numbers(&folder.run("info scan.dcm")["origin_mm"]),
            &[7.0 - 38.0, -11.0 - 38.0, -50.0],
            1e-4
        );
    }

    // Clockwise, with two heads, as Interfile 3.3 stores them by default: big-endian integers.
    let clockwise = (0..24).flat_map(|view| frames.index_axis(Axis(0), (24 - view) % 24));
    folder.write(
        "two heads.img",
        Vec::from_iter(clockwise.flat_map(|&count| (count as u16).to_be_bytes())),
    );
    let head = |start| {
        format!(
            "!Matrix Size[1]:=20\r\n!MATRIX SIZE [2] := 7 ; rows\r\nscaling factor (mm/pixel) [1] := 4,0\r\nscaling_factor (mm/pixel) [2] := +4.0e0\r\n\
        !number of projections := 12\r\n!extent of rotation := 180\r\n!direction of rotation := cw\r\nstart angle := {start}\r\norbit := Non-Circular\r\nRadii := {{70,70,70,70,70,70,\r\n70,70,70,70,70,70}}\r\n"
        )
    };
    folder.write("heads.hdr", format!("\u{feff}!INTERFILE :=\r\n!name of data file := two heads.img\r\n!number of bytes per pixel := 2\r\nnumber of detector heads := 2\r\n{}{}", head(30), head(210)));
    assert_close!(&folder.image(&format!("heads.hdr {MODEL}")), &expected, 1e-4);
}

const READ_BACK: &str = "
import nibabel, numpy as np, pydicom
nifti, dicom = nibabel.load('a.nii.gz'), pydicom.dcmread('a.dcm')
peak = [*np.unravel_index(nifti.get_fdata().argmax(), nifti.shape), 1]
for affine in nifti.get_sform(), nifti.get_qform():
    print(*(affine @ peak)[:3] * [-1, -1, 1])
frame, row, column = np.unravel_index(dicom.pixel_array.argmax(), dicom.pixel_array.shape)
head = dicom.DetectorInformationSequence[0]
across, down = np.reshape(head.ImageOrientationPatient, (2, 3))
steps = across * column * dicom.PixelSpacing[1] + down * row * dicom.PixelSpacing[0]
print(*np.array(head.ImagePositionPatient) + steps + np.cross(across, down) * frame * dicom.SpacingBetweenSlices)
print(nifti.get_fdata().sum(), dicom.pixel_array.sum() * dicom.RescaleSlope)
";

#[test]
fn other_readers_find_the_source_where_it_is() {
    let (folder, frames) = scanned_source();
    save_protocol(&folder, &frames, PLAIN);
    let image = folder.image(&format!("scan.dcm {MODEL}"));
    for name in ["a.nii.gz", "a.nii", "a.dcm", "a.hv"] {
        folder.run(&format!("scan.dcm {MODEL} -o {name}"));
        assert_close!(
            &folder.image(&format!("scan.dcm --iterations 0 --start {name}")),
            &image,
            1e-3,
            "{name}"
        );
    }
    let run = |program: &str, arguments: &[&str]| {
        std::process::Command::new(program)
            .args(arguments)
            .current_dir(folder.path(""))
            .output()
            .ok()
    };
    let Some(output) = run("python3", &["-c", READ_BACK]).filter(|output| output.status.success())
    else {
        return skip(
            "python3 could not read our files with nibabel and pydicom",
            "RECON_REQUIRE_TOOLS",
        );
    };
    let found: Vec<f64> = String::from_utf8(output.stdout)
        .unwrap()
        .split_whitespace()
        .map(|word| word.parse().unwrap())
        .collect();
    assert_close!(
        &found[..9],
        &[7.0 + 4.0 * (13.0 - 9.5), -11.0 + 4.0 * (5.0 - 9.5), -50.0 + 8.0].repeat(3),
        1e-5
    );
    assert_close!(&found[9..], &[image.sum(); 2], 1e-5);

    for scan in [DICOM, "@scans/spect/scan.hs"] {
        folder.run(&format!("{scan} --iterations 1 -o b.dcm"));
        let Some(output) = run("dciodvfy", &["b.dcm"]) else {
            return skip("there is no dciodvfy on the PATH", "RECON_REQUIRE_TOOLS");
        };
        let findings = String::from_utf8_lossy(&output.stderr);
        assert!(findings.contains("NMImage") && !findings.contains("Error"), "{findings}");
    }
}

#[test]
fn only_dicom_output_names_the_patient() {
    let folder = Folder::new();
    let secrets = fixture_json("scans/spect-dicom/case.json")["identifying_strings"].clone();
    let leaks = |bytes: &[u8]| {
        secrets
            .as_array()
            .unwrap()
            .iter()
            .filter(|secret| String::from_utf8_lossy(bytes).contains(secret.as_str().unwrap()))
            .count()
    };
    let command = format!("{DICOM} --mu @scans/spect-dicom/mu.nii.gz --scatter --iterations 1");
    let said = [
        format!("{command} -o a.nii --report r.html --history h.json"),
        format!("{command} -o a.hv --json"),
        format!("{command} -o a.png"),
        format!("info {DICOM}"),
        format!("info {DICOM} --json"),
    ];
    assert_eq!(said.map(|arguments| leaks(folder.says(&arguments).concat().as_bytes())), [0; 5]);
    assert!(folder.files().iter().all(|name| leaks(&folder.bytes(name)) == 0));

    std::fs::copy(fixture("scans/spect-dicom/scan.dcm"), folder.path("FIX-0041.dcm")).unwrap();
    folder.run("FIX-0041.dcm --iterations 1 --subsets 3 -o b.nii");
    assert!(
        leaks(&folder.bytes("b.nii")) == 0
            && String::from_utf8_lossy(&folder.bytes("b.nii")).contains(r#""subsets":3"#)
    );

    folder.run(&format!("{command} -o a.dcm"));
    let (ours, theirs) = (dicom_object::open_file(folder.path("a.dcm")).unwrap(), source());
    let is_kept = |tag| {
        ours.get(tag).unwrap().to_str().unwrap() == theirs.get(tag).unwrap().to_str().unwrap()
    };
    assert!(
        [
            tags::PATIENT_NAME,
            tags::PATIENT_ID,
            tags::STUDY_INSTANCE_UID,
            tags::FRAME_OF_REFERENCE_UID
        ]
        .into_iter()
        .all(is_kept)
    );
    assert!(![tags::SOP_INSTANCE_UID, tags::SERIES_INSTANCE_UID].into_iter().any(is_kept));
    folder.refuses("a.dcm", 1, &["already reconstructed"]);
}

#[test]
fn windows_scatter_and_calibration() {
    let folder = Folder::new();
    let scatter = |options: &str| {
        number(
            &folder.run(&format!("{DICOM} --iterations 0 -o a.npy {options}"))["scatter_fraction"],
        )
    };
    let [lower, upper] =
        [1_139_708.0 * 28.0 / 7.0, 244_995.0 * 28.0 / 6.0].map(|counts| counts / 9_001_833.0);
    assert_near!(scatter("--scatter --scatter-smooth 15"), 0.5 * (lower + upper), 1e-9);
    assert_near!(scatter("--scatter-windows 1 --scatter-weight 0.3"), 0.3 * lower, 1e-9);

    let window = |[low, high]: [f64; 2]| {
        vec![items(
            tags::ENERGY_WINDOW_RANGE_SEQUENCE,
            [vec![
                text(tags::ENERGY_WINDOW_LOWER_LIMIT, low),
                text(tags::ENERGY_WINDOW_UPPER_LIMIT, high),
            ]],
        )]
    };
    let lutetium = [[166.4, 187.2], [187.2, 228.8], [101.7, 124.3]];
    save(
        &folder,
        "lu.dcm",
        source(),
        [items(tags::ENERGY_WINDOW_INFORMATION_SEQUENCE, lutetium.map(window))],
    );
    folder.refuses("lu.dcm", 2, &["187.2 to 228.8 keV", "--window"]);
    assert_near!(
        number(&folder.run("lu.dcm --window 2 --scatter --iterations 0")["scatter_fraction"]),
        1_139_708.0 / 9_001_833.0,
        1e-9
    );
    folder.refuses("lu.dcm --window 3 --scatter", 2, &["no window adjoins"]);

    // 60 views of 20 s, at 50 counts a second for each MBq, and voxels of 0.64³ mL.
    let activity =
        folder.image(&format!("{DICOM} --calibration 50 --mu none --iterations 2")).sum()
            * 0.64f64.powi(3);
    assert_near!(activity / (1e6 * 9_001_833.0 / (60.0 * 20.0 * 50.0)), 1.0, 0.01);

    // δ is in the image's unit, so its default gives the same image when it is typed in.
    let huber = format!("{DICOM} --prior huber --beta 5 --iterations 3");
    let plain = folder.run(&format!("{huber} -o plain.npy"));
    let scale = 1e6 / (20.0 * 50.0 * 0.64f64.powi(3));
    let delta = scale * number(&plain["delta"]);
    assert_close!(
        &folder.image(&format!("{huber} --calibration 50 --mu none --delta {delta}")),
        &(folder.load("plain.npy") * scale),
        1e-5
    );
}

#[test]
fn bad_studies_are_refused_by_name() {
    let (folder, frames) = scanned_source();
    let nested = |sequence, index: usize, change: InMemElement| {
        let mut sequence_items = source().get(sequence).unwrap().items().unwrap().to_vec();
        sequence_items[index].put(change);
        InMemElement::new(sequence, VR::SQ, DataSetSequence::from(sequence_items))
    };
    let (heads, rotations) =
        (tags::DETECTOR_INFORMATION_SEQUENCE, tags::ROTATION_INFORMATION_SEQUENCE);
    for (change, causes) in [
        (text(tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\STATIC\\EMISSION"), ["planar", ""]),
        (text(tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\GATED TOMO\\EMISSION"), ["gated", ""]),
        (text(tags::NUMBER_OF_FRAMES, 181), ["frame counts disagree", ""]),
        (words(tags::ANGULAR_VIEW_VECTOR, [1; 180]), ["frame counts disagree", ""]),
        (nested(rotations, 0, text(tags::ROTATION_DIRECTION, "")), ["direction", "--direction"]),
        (nested(heads, 1, text(tags::RADIAL_POSITION, "")), ["radius", "--radius"]),
        (nested(heads, 1, text(tags::RADIAL_POSITION, 19)), ["other units", "--radius"]),
        (nested(heads, 0, text(tags::COLLIMATOR_TYPE, "FANB")), ["fan-beam", ""]),
        (
            nested(heads, 1, text(tags::IMAGE_ORIENTATION_PATIENT, "0\\1\\0\\0\\0\\-1")),
            ["head 2", "--ignore-orientation"],
        ),
    ] {
        save(&folder, "bad.dcm", source(), [change]);
        folder.refuses("bad.dcm --psf-sigma 2,0.02", 1, &[&["bad.dcm"], &causes[..]].concat());
    }
    let bytes = std::fs::read(fixture("scans/spect-dicom/scan.dcm")).unwrap();
    folder.write("bad.dcm", &bytes[..9000]);
    folder.refuses("bad.dcm", 1, &["cut off"]);
    let pixels = bytes.len() - 2 * 180 * 22 * 47;
    folder.write(
        "bad.dcm",
        [&bytes[..pixels - 4], &[0xf0, 0xff, 0xff, 0xff], &bytes[pixels..]].concat(),
    );
    folder.refuses("bad.dcm", 1, &["longer than the file"]);

    save_protocol(&folder, &frames, Protocol { rotations: 2, ..PLAIN });
    let moved = items(rotations, [0, 380].map(|place| vec![text(tags::TABLE_TRAVERSE, place)]));
    save(&folder, "bad.dcm", dicom_object::open_file(folder.path("scan.dcm")).unwrap(), [moved]);
    folder.refuses("bad.dcm", 1, &["table positions"]);

    folder.run(&format!("{SIMULATE} -o scan.hs"));
    let expected = folder.image("scan.hs --psf-sigma 2,0.02");
    for (old, new, cause, mend) in [
        ("!direction of rotation := CCW", "", "--direction", "--direction ccw"),
        ("Radius := 70", "", "--radius", "--radius 70"),
        ("start angle := 30", "", "--start-angle", "--start-angle 30"),
        ("projections := 24", "projections := 25", "short", ""),
        ("projections := 24", "projections := 12", "has 24 frames", ""),
        ("[1] := 20", "[1] := 200000000", "limit", ""),
        ("Tomographic", "Static", "planar", ""),
    ] {
        folder.write("bad.hs", folder.text("scan.hs").replace(old, new));
        let run = "bad.hs --psf-sigma 2,0.02";
        folder.refuses(run, 1, &["bad.hs", cause]);
        assert!(mend.is_empty() || folder.image(&format!("{run} {mend}")) == expected);
    }
    folder.refuses(
        "simulate --phantom truth.npy --template bad.hs -o scan.hs",
        2,
        &["scan.s", "input"],
    );
}
