//! What a guard does at load time in someone else's process, which must live.

use core::ffi::{CStr, c_char};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use crate::message::{CAPACITY, Tone};
use crate::platform::loader;
use crate::platform::os::{self, Process};
use crate::{Guard, Text};

/// Each library has its own, as it has its own copy of the core.
static DISARMED: AtomicBool = AtomicBool::new(false);
/// The guard whose refusal the module's entry point raises.
static MODULE_GUARD: AtomicPtr<Guard> = AtomicPtr::new(null_mut());

/// Whether an exported function may run. None may once the constructors have been skipped.
pub fn admits(guard: &Guard) -> bool {
    !DISARMED.load(Acquire) && guard.passes(&Process::running())
}

/// The library's other constructors and its destructors need what is missing, so none may run.
pub fn disarm() {
    if !os::is_executable() && !DISARMED.load(Acquire) {
        DISARMED.store(true, Release);
        loader::skip_constructors();
    }
}

/// Makes a Python module's entry point raise `ImportError`.
pub fn refuse_import(guard: &'static Guard, process: &Process) {
    if !replace_entry_point(
        guard,
        process,
        &[b"PyInit_", b"PyModExport_"],
        raise_import_error as *const (),
    ) {
        // An error that is pending after the entry point also fails the import.
        // SAFETY: that is the function's type, and it may be called from any thread.
        let holds_lock = unsafe { host_function::<extern "C" fn() -> i32>(c"PyGILState_Check") };
        if holds_lock.is_some_and(|holds| !os::is_executable() && holds() != 0) {
            raise_import_error();
        }
    }
}

/// Makes a Node add-on's entry point throw.
pub fn refuse_require(guard: &'static Guard, process: &Process) {
    replace_entry_point(guard, process, &[b"napi_register_module_v"], throw_error as *const ());
}

/// PyO3 and napi-rs define the entry points, and compile them with the missing features. So the
/// symbols are pointed elsewhere before the host looks them up. Failing that, it warns.
fn replace_entry_point(
    guard: &'static Guard,
    process: &Process,
    prefixes: &[&[u8]],
    with: *const (),
) -> bool {
    MODULE_GUARD.store(core::ptr::from_ref(guard).cast_mut(), Release);
    let replaced = !os::is_executable() && loader::redirect_exports(prefixes, with);
    if replaced {
        disarm();
    } else {
        guard.report(process, Tone::Warning, &[]);
    }
    replaced
}

/// # Safety
/// `F` is the type of a pointer to the function.
unsafe fn host_function<F>(name: &CStr) -> Option<F> {
    let address = loader::host_symbol(name);
    // SAFETY: the caller vouches for the type.
    (!address.is_null()).then(|| unsafe { (&raw const address).cast::<F>().read() })
}

/// Writes the module's refusal as a C string.
fn module_refusal(buffer: &mut [u8; CAPACITY]) -> *const c_char {
    // SAFETY: it is null or a static guard.
    if let Some(guard) = unsafe { MODULE_GUARD.load(Acquire).as_ref() } {
        guard.describe(
            &Process::running(),
            Tone::Refusal,
            &mut Text::new(&mut buffer[..CAPACITY - 1]),
        );
    }
    buffer.as_ptr().cast()
}

extern "C" fn raise_import_error() -> *const () {
    type SetString = unsafe extern "C" fn(*const (), *const c_char);
    let (class, mut buffer) =
        (loader::host_symbol(c"PyExc_ImportError").cast::<*const ()>(), [0; CAPACITY]);
    // SAFETY: both are in Python's stable ABI with these types, and the importer holds its lock.
    unsafe {
        if let Some((set_string, class)) =
            host_function::<SetString>(c"PyErr_SetString").zip(class.as_ref())
        {
            set_string(*class, module_refusal(&mut buffer));
        }
    }
    null()
}

extern "C" fn throw_error(environment: *const (), _exports: *const ()) -> *const () {
    type Throw = unsafe extern "C" fn(*const (), *const c_char, *const c_char) -> i32;
    let mut buffer = [0; CAPACITY];
    // SAFETY: that is its type in Node-API, and Node has just passed the environment.
    unsafe {
        if let Some(throw) = host_function::<Throw>(c"napi_throw_error") {
            throw(environment, c"ERR_UNSUPPORTED_CPU".as_ptr(), module_refusal(&mut buffer));
        }
    }
    null()
}

/// Copies what fits of the refusal, as `snprintf` does, and returns its whole length.
pub fn copy_refusal(guard: &Guard, buffer: &mut [u8]) -> usize {
    let room = buffer.len().saturating_sub(1);
    let mut text = Text::new(&mut buffer[..room]);
    // The guard's own hook may have been skipped, which leaves its verdict to be reached here.
    if !(guard.passes(&Process::running()) && admits(guard)) {
        guard.describe(&Process::running(), Tone::Refusal, &mut text);
    }
    text.length()
}

/// Whether the C string at `name` starts with one of `prefixes`.
///
/// # Safety
/// `name` ends in NUL.
pub unsafe fn has_prefix(name: *const u8, prefixes: &[&[u8]]) -> bool {
    // SAFETY: no prefix holds a NUL, so a comparison stops at the name's end at the latest.
    prefixes
        .iter()
        .any(|prefix| prefix.iter().enumerate().all(|(at, &byte)| unsafe { *name.add(at) } == byte))
}
