//! Builds the double in `double/`, and runs tests on it.

use std::env::{self, var_os};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{ffi, fs};

/// Set in the process that runs one test on the double.
const INSIDE: &str = "SPARSEGG_INSIDE_DOUBLE";

/// Tests capture `eprintln`, which would hide this.
pub fn skip(what: &str) {
    std::io::stderr().write_all(format!("skipped: {what}\n").as_bytes()).unwrap();
}

fn lacks(tool: &str, what: &str) {
    assert!(
        var_os("SPARSEGG_REQUIRE_TOOLS").is_none(),
        "{tool} is missing, and SPARSEGG_REQUIRE_TOOLS is set"
    );
    skip(&format!("{what}, which needs {tool}"));
}

pub fn is_on_gpu() -> bool {
    var_os("SPARSEGG_TEST_GPU").is_some()
}

/// The folder with the double under each library's name, unless there is no compiler.
fn folder() -> Option<&'static Path> {
    fn build() -> Option<PathBuf> {
        let (sources, mut hasher) =
            (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/cuda/double"), DefaultHasher::new());
        let files: std::collections::BTreeSet<_> =
            sources.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        files.iter().for_each(|file| fs::read(file).unwrap().hash(&mut hasher));
        let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let folder = parent.join(format!("cuda-double-{:016x}", hasher.finish()));
        Command::new("g++").arg("--version").output().ok().filter(|_| cfg!(target_os = "linux"))?;
        if !folder.exists() {
            let draft = tempfile::tempdir_in(parent).unwrap();
            assert!(
                Command::new("sh")
                    .arg(sources.join("build.sh"))
                    .arg(draft.path())
                    .status()
                    .unwrap()
                    .success()
            );
            // Another run of the tests may have been quicker.
            _ = fs::rename(draft.path(), &folder);
        }
        Some(folder)
    }
    static FOLDER: OnceLock<Option<PathBuf>> = OnceLock::new();
    FOLDER.get_or_init(build).as_deref()
}

/// Runs the body of the test at `path`: here on a GPU, and else in a new process on the double.
pub fn run(path: &str, needs_double: bool, settings: &[(&str, &str)], body: impl FnOnce()) {
    let (_, name) = path.split_once("::").unwrap();
    if var_os(INSIDE).is_some() || is_on_gpu() && !needs_double {
        return body();
    } else if is_on_gpu() {
        return skip(&format!("{name}, which is about the double"));
    }
    let Some(folder) = folder() else { return lacks("g++ on Linux", name) };
    let others = var_os("LD_LIBRARY_PATH");
    let paths =
        env::join_paths([folder.into()].into_iter().chain(others.iter().flat_map(env::split_paths))).unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    child
        .args(["--exact", name, "--nocapture", "--quiet"])
        .env(INSIDE, "1")
        .env("LD_LIBRARY_PATH", paths)
        .envs(settings.iter().copied());
    let output = child.output().unwrap();
    let said =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).concat();
    assert!(output.status.success() && said.contains("1 passed"), "{}\n{said}", output.status);
}

/// How often the double saw something, or how many it has alive.
pub fn count(name: &str) -> i64 {
    let name = ffi::CString::new(name).unwrap();
    // SAFETY: the double defines the function with this type.
    unsafe {
        let library = cudarc::driver::sys::culib();
        library.get::<unsafe extern "C" fn(*const ffi::c_char) -> i64>(b"double_count").unwrap()(
            name.as_ptr(),
        )
    }
}

#[test]
fn says_what_stood_in_for_the_gpu() {
    if is_on_gpu() {
        return assert!(sparsegg::DeviceTensor::stream().is_ok());
    }
    skip("running on a GPU, which SPARSEGG_TEST_GPU=1 asks for; a double on the host stands in");
    // SAFETY: NVIDIA's library is safe to load.
    if var_os(INSIDE).is_none() && !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        return lacks("NVRTC on LD_LIBRARY_PATH", "compiling the CUDA kernels for sm_90");
    }
    run(concat!(module_path!(), "::says_what_stood_in_for_the_gpu"), true, &[], || {
        super::Trial::new("y[i] = exp(x[i])", &[("x", &super::dense(&[3]))], super::cuda()).check();
        assert_eq!(count("compiled by NVRTC"), 1);
    });
}
