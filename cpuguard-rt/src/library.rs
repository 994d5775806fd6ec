//! What a guard does at load time in someone else's process, which must live.

use core::ffi::{CStr, c_char};
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::message::{CAPACITY, Tone};
use crate::platform::loader;
use crate::platform::os::{self, Process};
use crate::{Guard, Text};

/// The guard that made the library skip its constructors. Each library has its own copy of the core.
static DISARMED_BY: AtomicPtr<Guard> = AtomicPtr::new(null_mut());
/// The guard whose refusal the module's entry point raises.
static MODULE_GUARD: AtomicPtr<Guard> = AtomicPtr::new(null_mut());

fn load(guard: &AtomicPtr<Guard>) -> Option<&'static Guard> {
    // SAFETY: it is null or a static guard.
    unsafe { guard.load(Acquire).as_ref() }
}

/// The guard that keeps an export from running, if any. None may run without the constructors.
pub fn obstacle(guard: &Guard) -> Option<&Guard> {
    load(&DISARMED_BY).or_else(|| (!guard.passes(&Process::running())).then_some(guard))
}

/// If the library's other constructors and its destructors need what is missing, none may run.
pub fn disarm(guard: &'static Guard) {
    if guard.lacks_shared_needs() && !os::is_executable() && load(&DISARMED_BY).is_none() {
        DISARMED_BY.store(core::ptr::from_ref(guard).cast_mut(), Release);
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
        disarm(guard);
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
    if let Some(guard) = load(&MODULE_GUARD) {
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
    if let Some(guard) = obstacle(guard) {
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
