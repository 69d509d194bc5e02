//! The options of SPECT and PET.

use std::path::{Path, PathBuf};

use crate::corrections::attenuation::ENERGIES_KEV;
use crate::error::{Result, ensure, fail};
use crate::geometry::{Blur, FWHM_PER_SIGMA};
use crate::io::Input;
use crate::io::{Direction, Stated};
use crate::jobs::BeamOptions;

/// Options that model a SPECT or PET study.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "SPECT and PET")]
pub struct StudyOptions {
    /// The attenuation map, in 1/cm: Interfile, NIfTI, .npy or DICOM; `none` says that nothing attenuates
    #[arg(long, value_name = "FILE|none")]
    pub mu: Option<Input>,
    /// A CT, to convert from Hounsfield units to an attenuation map
    #[arg(long, value_name = "FOLDER")]
    pub ct: Option<Input>,
    /// The CT's tube voltage [default: the CT's own]
    #[arg(long, value_name = "KV")]
    pub ct_kv: Option<f64>,
    /// Move the map along the image's x, y and z, in mm
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',', allow_hyphen_values = true)]
    pub map_shift: Vec<f64>,
    /// Use the map although its frame of reference, place or values look wrong
    #[arg(long)]
    pub trust_mu: bool,
    /// The photons' energy [default: the window's centre]
    #[arg(long, value_name = "KEV")]
    pub energy: Option<f64>,
    /// SPECT's blur: σ = MM + SLOPE · depth
    #[arg(long, value_name = "MM,SLOPE", value_delimiter = ',')]
    pub psf_sigma: Vec<f64>,
    /// The same as a FWHM; for PET, one number, which blurs the image
    #[arg(long, value_name = "MM,SLOPE", value_delimiter = ',')]
    pub psf_fwhm: Vec<f64>,
    /// SPECT's blur, from the holes' size and effective length and the intrinsic FWHM, in mm
    #[arg(long, value_name = "HOLE,LENGTH,INTRINSIC", value_delimiter = ',')]
    pub collimator: Vec<f64>,
    /// The direction of rotation [default: the header's]
    #[arg(long, value_enum, ignore_case = true)]
    pub direction: Option<Direction>,
    /// The radius of a circular orbit [default: the header's]; with --phantom, simulates SPECT
    #[arg(long, value_name = "MM")]
    pub radius: Option<f64>,
    /// Take DICOM frames as seen from the detector with the head on top, whatever they say
    #[arg(long)]
    pub ignore_orientation: bool,
    /// The energy window to reconstruct, counting from 1 [default: the photopeak]
    #[arg(long, value_name = "N")]
    pub window: Option<usize>,
    /// Estimate scatter from the windows beside the photopeak
    #[arg(long)]
    pub scatter: bool,
    /// Estimate it from these windows
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    pub scatter_windows: Vec<usize>,
    /// Estimate it from these scans
    #[arg(long, value_name = "FILE,FILE", value_delimiter = ',')]
    pub scatter_files: Vec<PathBuf>,
    /// The widths of the photopeak and of each scatter window [default: the headers']
    #[arg(long, value_name = "KEV,KEV,KEV", value_delimiter = ',')]
    pub window_widths: Vec<f64>,
    /// The weight of each scatter window, once it is scaled to the photopeak's width [default: 0.5]
    #[arg(long, value_name = "K")]
    pub scatter_weight: Option<f64>,
    /// Smooth the scatter estimate, in mm [default: as much as its noise needs]
    #[arg(long, value_name = "FWHM")]
    pub scatter_smooth: Option<f64>,
    /// One head's sensitivity, which gives a SPECT image in Bq/mL
    #[arg(long, value_name = "CPS_PER_MBQ")]
    pub calibration: Option<f64>,
    /// The time of each view [default: the header's]
    #[arg(long, value_name = "SECONDS")]
    pub frame_duration: Option<f64>,
    /// For PET, STIR's normalisation: the reciprocal of --factors
    #[arg(long, value_name = "FILE")]
    pub normalisation: Option<Input>,
    /// For PET, STIR's additive term: --background over all the factors
    #[arg(long, value_name = "FILE")]
    pub additive: Option<Input>,
}

type Given = Vec<(&'static str, bool)>;

impl StudyOptions {
    pub(in crate::jobs) fn inputs(&self) -> impl Iterator<Item = &Path> {
        [&self.mu, &self.ct, &self.normalisation, &self.additive]
            .into_iter()
            .flatten()
            .map(Input::as_path)
            .chain(self.scatter_files.iter().map(PathBuf::as_path))
    }

    /// The map or the CT, if there is one.
    pub(super) fn map(&self) -> Option<&Input> {
        let is_file = |path: &&Input| !path.as_os_str().eq_ignore_ascii_case("none");
        self.mu.as_ref().filter(is_file).or(self.ct.as_ref())
    }

    pub(super) fn wants_scatter(&self) -> bool {
        self.scatter || !self.scatter_windows.is_empty() || !self.scatter_files.is_empty()
    }

    /// Those that only a measured SPECT scan has.
    pub(super) fn window_given(&self) -> Given {
        vec![
            ("--scatter", self.wants_scatter()),
            ("--calibration", self.calibration.is_some()),
            ("--frame-duration", self.frame_duration.is_some()),
        ]
    }

    pub(super) fn spect_given(&self) -> Given {
        let camera = vec![
            ("--energy", self.energy.is_some()),
            ("--window", self.window.is_some()),
            ("--psf-sigma", !self.psf_sigma.is_empty()),
            ("--collimator", !self.collimator.is_empty()),
            ("--direction", self.direction.is_some()),
            ("--radius", self.radius.is_some()),
            ("--ignore-orientation", self.ignore_orientation),
        ];
        [camera, self.window_given()].concat()
    }

    pub(super) fn pet_given(&self) -> Given {
        vec![
            ("--normalisation", self.normalisation.is_some()),
            ("--additive", self.additive.is_some()),
        ]
    }

    pub(in crate::jobs) fn given(&self) -> Given {
        [
            vec![
                ("--mu", self.mu.is_some()),
                ("--ct", self.ct.is_some()),
                ("--psf-fwhm", !self.psf_fwhm.is_empty()),
            ],
            self.spect_given(),
            self.pet_given(),
        ]
        .concat()
    }

    pub(in crate::jobs) fn validate(&self) -> Result<()> {
        ensure!(self.mu.is_none() || self.ct.is_none(), Usage, "--mu does not go with --ct");
        ensure!(
            self.map_shift.is_empty() || self.map().is_some(),
            Usage,
            "--map-shift needs --mu or --ct"
        );
        ensure!(
            [0, 3].contains(&self.map_shift.len())
                && self.map_shift.iter().all(|mm| mm.abs() < 1e6),
            Usage,
            "--map-shift takes three lengths in mm, such as 0,-60,0"
        );
        ensure!(self.ct_kv.is_none() || self.ct.is_some(), Usage, "--ct-kv needs --ct");
        ensure!(
            self.ct_kv.is_none_or(|kilovolts| (60.0..=160.0).contains(&kilovolts)),
            Usage,
            "--ct-kv must be from 60 to 160"
        );
        ensure!(
            !self.trust_mu || self.mu.is_some() || self.ct.is_some(),
            Usage,
            "--trust-mu needs --mu or --ct"
        );
        ensure!(
            self.energy.is_none_or(|energy| ENERGIES_KEV.contains(&energy)),
            Usage,
            "--energy must be from 20 to 800 keV"
        );
        ensure!(
            self.scatter_windows.is_empty() || self.scatter_files.is_empty(),
            Usage,
            "--scatter-windows does not go with --scatter-files"
        );
        ensure!(
            self.energy.is_none() || self.mu.is_some() || self.ct.is_some(),
            Usage,
            "--energy needs --mu or --ct"
        );
        ensure!(
            self.frame_duration.is_none() || self.calibration.is_some(),
            Usage,
            "--frame-duration needs --calibration"
        );
        ensure!(
            (1..self.scatter_windows.len())
                .all(|index| !self.scatter_windows[..index].contains(&self.scatter_windows[index])),
            Usage,
            "--scatter-windows names one window twice"
        );
        let tunes_scatter = self.scatter_weight.is_some()
            || self.scatter_smooth.is_some()
            || !self.window_widths.is_empty();
        ensure!(
            !tunes_scatter || self.wants_scatter(),
            Usage,
            "--scatter-weight, --scatter-smooth and --window-widths need --scatter"
        );
        for (option, values, least) in [
            ("--psf-sigma", &self.psf_sigma[..], 0.0),
            ("--psf-fwhm", &self.psf_fwhm, 0.0),
            ("--collimator", &self.collimator, 0.0),
            ("--scatter-weight", self.scatter_weight.as_slice(), 0.0),
            ("--scatter-smooth", self.scatter_smooth.as_slice(), 0.0),
            ("--window-widths", &self.window_widths, 1e-6),
            ("--calibration", self.calibration.as_slice(), 1e-6),
            ("--frame-duration", self.frame_duration.as_slice(), 1e-6),
        ] {
            ensure!(
                values.iter().all(|value| (least..=1e9).contains(value)),
                Usage,
                "{option} must be from {least} to 1e9"
            );
        }
        Ok(())
    }

    pub(in crate::jobs) fn stated(&self, geometry: &BeamOptions) -> Result<Stated> {
        ensure!(
            geometry.arc.is_none_or(|arc| arc > 0.0),
            Usage,
            "for SPECT, --arc is positive, and --direction gives its sense"
        );
        Ok(Stated {
            direction: self.direction,
            radius_mm: self.radius,
            start_deg: geometry.start_angle,
            arc_deg: geometry.arc,
            ignores_orientation: self.ignore_orientation,
        })
    }

    pub(super) fn blur(&self) -> Result<Option<Blur>> {
        Ok(Some(match (&self.psf_sigma[..], &self.psf_fwhm[..], &self.collimator[..]) {
            ([], [], []) => return Ok(None),
            (&[face_mm, slope], [], []) => Blur { face_mm, slope, intrinsic_mm: 0.0 },
            ([], &[face, slope], []) => Blur {
                face_mm: face / FWHM_PER_SIGMA,
                slope: slope / FWHM_PER_SIGMA,
                intrinsic_mm: 0.0,
            },
            ([], [], &[hole, length, intrinsic]) if length > 0.0 => {
                Blur::of_collimator(hole, length, intrinsic)
            }
            _ => fail!(
                Usage,
                "for SPECT, give one of --psf-sigma MM,SLOPE, --psf-fwhm MM,SLOPE and --collimator HOLE,LENGTH,INTRINSIC"
            ),
        }))
    }
}
