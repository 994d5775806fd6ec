//! A Unix process's environment, arguments and end.

use core::ffi::{CStr, c_int};
use core::ptr::null;

use super::system;
use super::unix::{Strings, copy_string};

/// Whether a program's hook goes in `.preinit_array`, which comes before the constructors of shared
/// libraries. musl skips that array, and on Android it comes before the C library is ready.
pub const HAS_PREINIT: bool =
    cfg!(any(all(target_os = "linux", target_env = "gnu"), target_os = "freebsd"));

/// Whether the loader passes `argc` and `argv` to initialisers. musl and Android before 8 do not.
const INITIALISERS_GET_ARGUMENTS: bool = HAS_PREINIT || cfg!(target_vendor = "apple");

unsafe extern "C" {
    safe fn _exit(code: c_int) -> !;
}

pub struct Process {
    pub environment: Strings,
    /// Null if the loader did not pass them.
    arguments: Strings,
}

impl Process {
    /// The process as a program's hook finds it.
    ///
    /// The loader's third argument, `envp`, is never used: glibc reads it once per `dlopen` and
    /// Android once per process, and any `setenv` after that may free it.
    ///
    /// # Safety
    /// `argc` and `argv` are an initialiser's first two arguments.
    #[inline(always)]
    pub unsafe fn starting(argc: usize, argv: *const ()) -> Option<Process> {
        let arguments: Strings = if INITIALISERS_GET_ARGUMENTS { argv.cast() } else { null() };
        // glibc has yet to set `environ` in `.preinit_array`. The kernel's copy follows `argv`.
        let environment = match HAS_PREINIT {
            true => arguments.wrapping_add(argc as u32 as usize + 1),
            false => system::environment(),
        };
        Some(Process { environment, arguments })
    }

    pub fn running() -> Process {
        Process { environment: system::environment(), arguments: null() }
    }

    /// The process with the environment that it has now, for a hook that may run long after its start.
    pub fn refreshed(&self) -> Process {
        Process { environment: system::environment(), arguments: self.arguments }
    }

    /// Gives `action` a view of the process with only the variables in `names`.
    ///
    /// It is for a library's hook. Another thread of the host may be in `setenv`, which frees the
    /// list that is being read, so an entry is looked at only if it points to readable memory.
    pub fn in_host(&self, names: [&CStr; 2], action: &mut dyn FnMut(&Process)) {
        let mut kept = [null::<u8>(); 3];
        for entry in self.entries().filter(|&entry| system::is_readable(entry)) {
            // SAFETY: the entry is a C string, or else readable junk that differs from the names.
            let is_for = |name| unsafe { value_of(entry, name) }.is_some();
            let [first, second] = names;
            if kept[0].is_null() && is_for(first) {
                kept[0] = entry;
            } else if kept[1].is_null() && is_for(second) {
                kept[1] = entry;
            }
        }
        let list = if kept[0].is_null() { &kept[1..] } else { &kept };
        action(&Process { environment: list.as_ptr(), arguments: null() });
    }

    /// Only for the hook of an executable.
    pub fn arguments(&self) -> Option<Strings> {
        if !self.arguments.is_null() {
            return Some(self.arguments);
        }
        // The kernel puts the count, the arguments and a null just below the first environment,
        // above every stack frame. An environment that is anywhere else has been replaced.
        if self.environment.addr() < core::ptr::from_ref(self).addr() {
            return None;
        }
        // SAFETY: the walk ends at the count, which is smaller than any address.
        unsafe {
            let end = self.environment.sub(1);
            (0..).find(|&count| (*end.sub(count + 1)).addr() == count).map(|count| end.sub(count))
        }
    }

    /// Each entry is read once, since `unsetenv` moves them. After `clearenv` there is no list.
    #[inline(always)]
    fn entries(&self) -> impl Iterator<Item = *const u8> {
        let mut next = self.environment;
        core::iter::from_fn(move || {
            // SAFETY: the list ends in null, and the walk stops there.
            let entry = unsafe { (!next.is_null()).then(|| next.read_volatile())? };
            next = next.wrapping_add(1);
            (!entry.is_null()).then_some(entry)
        })
    }

    /// False if neither `CPUGUARD_IGNORE` nor `CPUGUARD_SIMULATE` is set.
    #[inline(always)]
    pub fn may_have_variables(&self) -> bool {
        // The name is a number in the code, so that a pass touches no page of read-only data.
        let name = u64::from_le_bytes(*b"CPUGUARD");
        // SAFETY: each byte is read only if the one before is not the string's end.
        self.entries().any(|entry| unsafe {
            after(entry, (0..8).map(|at| (name >> (8 * at)) as u8)).is_some_and(|rest| {
                *rest != 0 && *rest.add(1) != 0 && matches!(*rest.add(2), b'G' | b'I')
            })
        })
    }

    /// Copies what fits of a variable, and returns its whole length.
    pub fn variable(&self, name: &CStr, buffer: &mut [u8]) -> usize {
        // SAFETY: each entry is a C string, and a value is the end of one.
        unsafe {
            let value = self.entries().find_map(|entry| value_of(entry, name));
            copy_string(value.unwrap_or_default(), buffer)
        }
    }
}

/// # Safety
/// `string` ends in NUL, and `prefix` holds none.
#[inline(always)]
unsafe fn after(mut string: *const u8, mut prefix: impl Iterator<Item = u8>) -> Option<*const u8> {
    // SAFETY: the comparison stops at the string's NUL at the latest.
    prefix.all(|byte| unsafe { (*string == byte, string = string.add(1)).0 }).then_some(string)
}

/// # Safety
/// `entry` ends in NUL.
#[inline(always)]
unsafe fn value_of(entry: *const u8, name: &CStr) -> Option<*const u8> {
    // SAFETY: the caller promises the NUL, and the name has none.
    unsafe { after(entry, name.to_bytes().iter().copied().chain(*b"=")) }
}

/// Reports and exits. Exit handlers do not run, as they too were built for the other CPU.
pub fn fail(text: &[u8], code: i32) -> ! {
    system::report(text);
    _exit(code)
}
