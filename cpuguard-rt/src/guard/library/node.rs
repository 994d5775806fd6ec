//! Makes `require()` throw.
//!
//! napi-rs defines an add-on's entry point, and compiles it with the missing features. So its
//! symbol is pointed elsewhere before Node looks it up.

use core::ffi::{CStr, c_char};
use core::ptr::null;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::file::refusal;
use super::host::host_functions;
use crate::guard::state::{Guard, GuardCell};
use crate::platform::{loader, os};
use crate::text::starts;

/// `napi_env` and `napi_value`
type Handle = *const ();
type Status = i32;

static REFUSED: GuardCell = GuardCell::empty();

/// Makes sure that a person sees the refusal, once, where the error would be buried: under the
/// loader that napi-rs generates, which blames npm, or under any other that ends the process.
const SHOW_IF_BURIED: &CStr = cr"refusal => {
    const show = () => process.stderr.write(refusal + '\n'), limit = Error.stackTraceLimit;
    Error.stackTraceLimit = 50;
    const { stack } = new Error();
    Error.stackTraceLimit = limit;
    if (/\brequireNative\b/.test(stack)) show();
    else process.once('uncaughtExceptionMonitor', error => error?.message === refusal || show());
}";

/// Node takes an add-on's own registration only at the first `require()`. This refuses the later ones.
const REFUSE_AGAIN: &CStr = cr"(refusal, url) => {
    const load = process.dlopen, path = decodeURIComponent(url);
    process.dlopen = function (module, file) {
        if (path.endsWith(String(file).replace(/\\/g, '/').replace(/^\/\/\?|^\.\//, '')))
            throw Object.assign(new Error(refusal), { code: 'ERR_UNSUPPORTED_CPU' });
        return load.apply(this, arguments);
    };
}";

/// `napi_module`
#[repr(C)]
struct Module {
    version_and_flags: [u32; 2],
    file: *const c_char,
    register: extern "C" fn(Handle, Handle) -> Handle,
    name: *const c_char,
    unused: [usize; 5],
}

host_functions! {
    os::host_symbol;
    fn napi_call_function(node: Handle, this: Handle, function: Handle, count: usize, arguments: *const Handle, result: &mut Handle) -> Status;
    fn napi_create_string_utf8(node: Handle, text: *const c_char, length: usize, result: &mut Handle) -> Status;
    fn napi_get_and_clear_last_exception(node: Handle, result: &mut Handle) -> Status;
    fn napi_module_register(module: &Module) -> ();
    fn napi_run_script(node: Handle, script: Handle, result: &mut Handle) -> Status;
    fn napi_throw_error(node: Handle, code: *const c_char, text: *const c_char) -> Status;
    fn node_api_get_module_file_name(node: Handle, result: &mut *const c_char) -> Status;
}

/// # Safety
/// The library is being loaded.
pub unsafe fn refuse_require(guard: &'static Guard, _whole_file: bool) -> bool {
    REFUSED.set(REFUSED.get().or(Some(guard)));
    if os::is_executable() {
        return false;
    }
    let mut is_closed = false;
    loader::for_each_export(&mut |export| {
        if starts(export.name, b"napi_register_module_v") {
            // SAFETY: `stand_in` has the entry point's type.
            is_closed = unsafe { export.redirect(stand_in as *const ()) };
        }
    });
    if !is_closed {
        // Node prefers what an add-on registers while it is being loaded.
        const MODULE: &Module = &Module {
            version_and_flags: [1, 0],
            file: c"".as_ptr(),
            register: registered,
            name: c"".as_ptr(),
            unused: [0; 5],
        };
        // SAFETY: the function is meant to be called from a constructor.
        unsafe { napi_module_register(MODULE) };
    }
    is_closed
}

extern "C" fn stand_in(node: Handle, _exports: Handle) -> Handle {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let script = (!HAS_RUN.load(Relaxed)).then_some(SHOW_IF_BURIED);
    HAS_RUN.store(true, Relaxed);
    // SAFETY: Node has just passed its environment.
    unsafe { throw(node, script) };
    null()
}

extern "C" fn registered(node: Handle, _exports: Handle) -> Handle {
    // SAFETY: Node has just passed its environment.
    unsafe { throw(node, Some(REFUSE_AGAIN)) };
    null()
}

/// # Safety
/// `node` is the environment of the present call from Node.
unsafe fn throw(node: Handle, script: Option<&CStr>) -> Option<Status> {
    let refusal = refusal(REFUSED.get()?);
    // SAFETY: the caller vouches for the environment, and the strings are terminated.
    unsafe {
        script.and_then(|script| run(node, script, refusal.as_ptr().cast()));
        // Whatever became of the script, the refusal is what is thrown.
        napi_get_and_clear_last_exception(node, &mut null());
        napi_throw_error(node, c"ERR_UNSUPPORTED_CPU".as_ptr(), refusal.as_ptr().cast())
    }
}

/// Calls the function that `script` defines, with the refusal and the add-on's URL.
///
/// # Safety
/// As for [`throw`], and `refusal` ends in NUL.
unsafe fn run(node: Handle, script: &CStr, refusal: *const c_char) -> Option<Status> {
    const UNTIL_NUL: usize = usize::MAX;
    let (mut url, mut function) = (c"".as_ptr(), null());
    // SAFETY: the strings are terminated, and each value is one that Node has returned.
    unsafe {
        let string = |text| {
            let mut value = null();
            (napi_create_string_utf8(node, text, UNTIL_NUL, &mut value)? == 0).then_some(value)
        };
        node_api_get_module_file_name(node, &mut url);
        let arguments = [string(refusal)?, string(url)?];
        (napi_run_script(node, string(script.as_ptr())?, &mut function)? == 0).then_some(())?;
        napi_call_function(node, function, function, 2, arguments.as_ptr(), &mut null())
    }
}
