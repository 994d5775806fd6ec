//! Windows cannot lock a folder. It can keep a file to one process, and delete it when that ends.

use std::fs::{self, File};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use crate::base::lock::say_waiting;

const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
const ERROR_SHARING_VIOLATION: i32 = 32;

pub struct FolderLock {
    _file: File,
}

impl FolderLock {
    pub fn acquire(folder: &Path) -> io::Result<FolderLock> {
        fs::create_dir_all(folder)?;
        let mut options = File::options();
        options.write(true).create(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        let (mut has_waited, mut denials) = (false, 0);
        loop {
            match options.open(folder.join(".cpuguard-lock")) {
                Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => {
                    if !std::mem::replace(&mut has_waited, true) {
                        say_waiting(folder);
                    }
                }
                // Access is also denied for the moment in which the file is being deleted.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied && denials < 10 => {
                    denials += 1;
                }
                file => return Ok(FolderLock { _file: file? }),
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn covers_parent(&self) -> bool {
        false
    }
}
