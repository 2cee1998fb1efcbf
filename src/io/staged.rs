//! Writing several files so that all of them appear, or none.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

use super::Kind;
use super::error::{Fault, Result};
use super::stream::Stream;
use crate::interrupt;
use crate::tensor::{Tensor, TensorType};

/// As many links as Linux follows.
const MOST_LINKS: usize = 40;

/// Files that are written under temporary names and then moved into place together.
///
/// Dropping it without a commit removes them, and leaves the destinations as they were.
///
/// ```
/// use sparsegg::{Tensor, io};
///
/// let folder = tempfile::tempdir()?;
/// let mut files = io::StagedFiles::default();
/// files.stage(folder.path().join("y.npy"), &Tensor::dense(&[2], vec![1.0, 2.0])?)?;
/// files.stage(folder.path().join("C.mtx.gz"), &Tensor::from_triplets([2, 2], [(0, 1, 3.0)])?)?;
/// files.commit()?;
/// assert_eq!(io::read(folder.path().join("C.mtx.gz"))?.stored(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Default)]
pub struct StagedFiles(Vec<Staged>);

#[derive(Debug)]
struct Staged {
    /// As the user gave it.
    path: PathBuf,
    destination: PathBuf,
    temporary: TempPath,
}

impl StagedFiles {
    /// Tells, before the work of computing a tensor, whether a path has a known extension and can be written.
    pub fn check(path: impl AsRef<Path>) -> crate::Result<()> {
        let path = path.as_ref();
        Kind::of(path).map_err(|fault| fault.writing(path))?;
        StagedFiles::check_destinations([path])
    }

    /// Checks that `paths` lead to distinct files that can be written, whatever their extensions.
    #[doc(hidden)]
    pub fn check_destinations(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> crate::Result<()> {
        let mut probes = StagedFiles::default();
        for path in paths {
            let (staged, _) = probes.create(path.as_ref()).map_err(|fault| fault.writing(path.as_ref()))?;
            probes.0.push(staged);
        }
        Ok(())
    }

    /// Checks, before the work of computing a tensor of type `ty`, that the file format of `path` can hold it.
    pub fn check_type(path: impl AsRef<Path>, ty: &TensorType) -> crate::Result<()> {
        let path = path.as_ref();
        Kind::of(path).and_then(|kind| kind.check_type(ty)).map_err(|fault| fault.writing(path))
    }

    /// Writes a tensor beside `path`, as [`write`](super::write) would write it there.
    pub fn stage(&mut self, path: impl AsRef<Path>, tensor: &Tensor) -> crate::Result<()> {
        self.stage_with(path.as_ref(), |file| Kind::of(path.as_ref())?.write(file, tensor))
    }

    /// Writes text beside `path`, whatever its extension.
    #[doc(hidden)]
    pub fn stage_text(&mut self, path: impl AsRef<Path>, text: &str) -> crate::Result<()> {
        self.stage_with(path.as_ref(), |file| Ok(file.write_all(text.as_bytes())?))
    }

    fn stage_with(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut Stream) -> Result<()>,
    ) -> crate::Result<()> {
        let (staged, file) = self.create(path).map_err(|fault| fault.writing(path))?;
        let mut stream = Stream::new(file);
        let stage = || {
            write(&mut stream)?;
            if staged.destination.exists() {
                // Otherwise a crash could lose both the old contents and the new.
                stream.file.sync_data()?;
            }
            Ok::<_, Fault>(())
        };
        stage().map_err(|fault| fault.writing(path))?;
        self.0.push(staged);
        Ok(())
    }

    /// An empty temporary file for `path`, unless a staged file has the same destination.
    fn create(&self, path: &Path) -> Result<(Staged, fs::File)> {
        let destination = destination(path)?;
        if self.0.iter().any(|staged| staged.destination == destination) {
            return Err(Fault::new("another output goes to the same file"));
        }
        let (file, temporary) = create_beside(&destination)?;
        Ok((Staged { path: path.into(), destination, temporary }, file))
    }

    /// Moves every file into place. If one move fails, the earlier ones are undone.
    pub fn commit(self) -> crate::Result<()> {
        interrupt::check()?;
        let count = self.0.len();
        let mut done = Vec::new();
        for Staged { path, destination, temporary } in self.0 {
            let replace = || {
                let needs_backup = done.len() + 1 < count && destination.exists();
                let backup = needs_backup.then(|| back_up(&destination)).transpose()?;
                temporary.persist(&destination).map(|()| backup).map_err(io::Error::from)
            };
            match replace() {
                Ok(backup) => done.push((destination, backup)),
                Err(error) => {
                    let left =
                        done.into_iter().filter_map(|(destination, backup)| undo(&destination, backup).err());
                    let cause = left.fold(error.to_string(), |cause, left| format!("{cause}; {left}"));
                    return Err(Fault::new(cause).writing(&path));
                }
            }
        }
        Ok(())
    }
}

/// Puts back what was at `destination`, or says what is left where.
fn undo(destination: &Path, backup: Option<TempPath>) -> Result<(), String> {
    let name = destination.display();
    match backup.map(|backup| backup.persist(destination)) {
        None => fs::remove_file(destination).map_err(|_| format!("{name} could not be removed")),
        Some(Ok(())) => Ok(()),
        Some(Err(mut failure)) => {
            failure.path.disable_cleanup(true);
            Err(format!("the old {name} is now {}", failure.path.display()))
        }
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file that `path` leads to, which need not exist yet. Replacing a link itself would leave its target stale.
fn destination(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = folder(&path).join(target),
            Err(_) => return Ok(fs::canonicalize(folder(&path))?.join(path.file_name().unwrap_or_default())),
        }
    }
    Err(Fault::new("it is a loop of symbolic links"))
}

/// A new file in the destination's folder, with the permissions that writing in place would give.
fn create_beside(destination: &Path) -> Result<(fs::File, TempPath)> {
    let old = match fs::metadata(destination) {
        Ok(old) if !old.is_file() => return Err(Fault::new("it is not a regular file")),
        Ok(old) if old.permissions().readonly() => return Err(Fault::new("it is read-only")),
        Ok(old) => Some(old),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error.into()),
    };
    let mut options = fs::OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    if old.is_some() {
        // The old file may be private, so nobody else may open the new one before it has the same permissions.
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let (file, path) = temporaries().make_in(folder(destination), |path| options.open(path))?.into_parts();
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root can give a file away, and only a member can give it to a group.
            fchown(&file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&file, None, Some(old.gid())))
                .ok();
        }
        file.set_permissions(old.permissions())?;
    }
    Ok((file, path))
}

fn temporaries() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".sparsegg-");
    builder
}

/// A second name for a file, or a copy where the file system has no links.
fn back_up(file: &Path) -> io::Result<TempPath> {
    let linked = temporaries().make_in(folder(file), |path| fs::hard_link(file, path));
    linked.map(|link| link.into_temp_path()).or_else(|_| {
        let copy = temporaries().tempfile_in(folder(file))?.into_temp_path();
        fs::copy(file, &copy).map(|_| copy)
    })
}
