//! Replaces a file's contents in the one way that Thanos follows every time.
//!
//! Thanos watches the inode, so a rename would end its watch, and it reads at every event, so
//! truncating first would show it an empty file.

use std::{
    fs::{File, OpenOptions, Permissions},
    io::{
        ErrorKind, Read, Write, {self},
    },
    os::unix::fs::{FileExt, PermissionsExt},
    path::Path,
};

/// Whether Thanos, if it is running, sees the change at once.
#[derive(Debug, PartialEq, Eq)]
pub enum Inode {
    Kept,
    New,
}

pub fn replace(path: &Path, text: &str) -> io::Result<Inode> {
    let mut file = match OpenOptions::new().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return create(path, text).map(|()| Inode::New),
        opened => opened?,
    };
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    if text.len() > old.len() {
        reserve(&file, text.len())?;
    }
    // A starting Thanos would exit on half a file.
    overwrite(&file, text.as_bytes()).inspect_err(|_| _ = overwrite(&file, &old)).map(|()| Inode::Kept)
}

fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    // Padded with spaces, the file is valid JSON before the truncation as well as after.
    let mut padded = bytes.to_vec();
    padded.resize(bytes.len().max(file.metadata()?.len().try_into().map_err(io::Error::other)?), b' ');
    file.write_all_at(&padded, 0)?;
    file.set_len(bytes.len() as u64)
}

/// Gets the space without a change to the file, where the file system can.
#[cfg(target_os = "linux")]
fn reserve(file: &File, length: usize) -> io::Result<()> {
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, length as u64) {
        Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
        result => Ok(result?),
    }
}

#[cfg(not(target_os = "linux"))]
fn reserve(_: &File, _: usize) -> io::Result<()> {
    Ok(())
}

/// The first file appears whole or not at all, and is readable by Thanos's user.
fn create(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn the_file_keeps_its_inode_as_it_grows_and_shrinks() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("hashrings.json");
        replace(&path, "[1]").unwrap();
        let first = path.metadata().unwrap();
        assert_eq!(first.mode() & 0o777, 0o644);
        for text in ["[1,2,\"é\"]", "[3]"] {
            replace(&path, text).unwrap();
            assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
            assert_eq!(path.metadata().unwrap().ino(), first.ino());
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
