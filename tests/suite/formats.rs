//! Files as other programs write them.

use ndarray::{Array, array};
use recon::io;

use crate::support::*;

fn peer_files(prefix: &str) -> Vec<std::path::PathBuf> {
    let paths = std::fs::read_dir(fixture("peers")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).collect()
}

#[test]
fn arrays_of_every_type_order_and_compression() {
    let expected = Array::range(0.0, 120.0, 5.0).into_shape_with_order(vec![2, 3, 4]).unwrap();
    let files = peer_files("array_");
    assert_eq!(files.len(), 16);
    for file in files {
        assert_eq!(io::read_array(&file).unwrap(), expected, "{file:?}");
    }
}

#[test]
fn matrices_in_every_storage() {
    let expected = array![[1., 0., 2., 0.], [0., 0., 3., 4.], [5., 0., 0., 0.], [0., 6., 0., 7.]];
    let files = peer_files("matrix_");
    assert_eq!(files.len(), 5);
    for file in files {
        assert_eq!(io::read_matrix(&file, 4).unwrap().to_dense(), expected, "{file:?}");
    }
    let symmetric = io::read_matrix(&fixture("peers/symmetric.mtx"), 4).unwrap();
    assert_eq!(symmetric.to_dense(), &expected + &expected.t());
}

#[test]
fn tables_as_people_save_them() {
    let folder = Folder::new();
    let utf16: Vec<u8> =
        "\u{feff}1.5\t2\t3\r\n4\t5.25\t6\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [
        &b"1.5,2,3\n4,5.25,6"[..],
        b"\xef\xbb\xbf1,5;2;3\r\n;;\r\n4;5,25;6\r\n",
        b"# made by savetxt\n1.5e0 2   3\n\n 4 5.25 6\n",
        b"Scan of 3 May,,\rA,B,C\r\"1.5\",2,3\r4,5.25,6,\r",
        b",0,1,2\n0,1.5,2,3\n1,4,5.25,6\n",
        &utf16,
    ] {
        folder.write("a.CSV", text);
        assert_eq!(folder.load("a.CSV"), array![[1.5, 2., 3.], [4., 5.25, 6.]].into_dyn());
    }
}

#[test]
fn a_file_cut_anywhere_is_refused_or_whole() {
    let folder = Folder::new();
    for file in [peer_files("array_"), peer_files("matrix_")].concat() {
        let name = file.file_name().unwrap().to_str().unwrap();
        let read = |path: &std::path::Path| match name.starts_with("array") {
            true => io::read_array(path),
            false => io::read_matrix(path, 4).map(|matrix| matrix.to_dense().into_dyn()),
        };
        let (whole, bytes) = (read(&file).unwrap(), std::fs::read(&file).unwrap());
        for len in (0..bytes.len()).step_by(1 + bytes.len() / 150) {
            folder.write(name, &bytes[..len]);
            match read(&folder.path(name)) {
                Ok(array) => assert_eq!(array, whole, "{name} cut at {len}"),
                Err(error) => assert!(error.to_string().contains(name)),
            }
        }
    }
}
