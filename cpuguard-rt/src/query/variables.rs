//! Reads cpuguard's environment variables.

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::feature::UnknownWord;
use crate::platform::{ARCH, os};
use crate::text::Text;
use crate::verdict::Overrides;

const IGNORE: &CStr = c"CPUGUARD_IGNORE";
const SIMULATE: &CStr = c"CPUGUARD_SIMULATE";
pub const MAX_ISA: &CStr = c"CPUGUARD_MAX_ISA";
/// Those that a guard reads.
pub const OVERRIDES: [&CStr; 2] = [IGNORE, SIMULATE];

/// More than twice the length of every feature's name together.
const LONGEST_VALUE: usize = 2048;

#[inline(never)]
pub fn overrides(process: &os::Process) -> Overrides {
    static WARNED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    let mut overrides = Overrides::default();
    read(process, IGNORE, &WARNED[0], &mut |value| overrides.ignore(ARCH, value));
    read(process, SIMULATE, &WARNED[1], &mut |value| overrides.simulate(ARCH, value));
    overrides
}

/// Passes a variable to `parse`, and warns, once, if it is no good.
#[inline(never)]
pub fn read(
    process: &os::Process,
    name: &CStr,
    warned: &AtomicBool,
    parse: &mut dyn FnMut(&[u8]) -> Result<(), UnknownWord>,
) {
    let mut value = [0; LONGEST_VALUE + 1];
    let length = process.variable(name, &mut value);
    // Whoever starts a privileged program must not be able to make it fail, or skip its check.
    if length == 0 || os::is_privileged() {
        return;
    }
    let mut buffer = [0; 192];
    let mut warning = Text::new(&mut buffer);
    warning.str("cpuguard: ").bytes(name.to_bytes()).str(" is disregarded: ");
    match value.get(..length).filter(|_| length <= LONGEST_VALUE).map(parse) {
        Some(Ok(())) => return,
        Some(Err(word)) => warning.str("unknown name \"").excerpt(word.0).str("\"\n"),
        None => warning.str("it is over 2048 bytes long\n"),
    };
    if !warned.load(Relaxed) {
        warned.store(true, Relaxed);
        os::report(warning.written());
    }
}
