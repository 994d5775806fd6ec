//! Makes `import` raise `ImportError`.
//!
//! PyO3 defines a module's entry point, and compiles it with the missing features. So its symbol is
//! pointed elsewhere before Python looks it up.

use core::ffi::{CStr, c_char, c_int};
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::file::{is_own_library, refusal};
use super::host::host_functions;
use crate::guard::state::{Guard, GuardCell};
use crate::platform::{loader, os};
use crate::text::{Text, same, starts, until};

type Object = *const ();

/// An entry point takes no argument, so each refused guard needs a function of its own. Any more
/// than these share the last one, and so its message.
const STAND_INS: [extern "C" fn() -> Object; 8] = [
    stand_in::<0>,
    stand_in::<1>,
    stand_in::<2>,
    stand_in::<3>,
    stand_in::<4>,
    stand_in::<5>,
    stand_in::<6>,
    stand_in::<7>,
];
static REFUSED: [GuardCell; STAND_INS.len()] = [const { GuardCell::empty() }; STAND_INS.len()];

extern "C" fn stand_in<const PLACE: usize>() -> Object {
    // SAFETY: the importer holds the lock.
    REFUSED[PLACE].get().and_then(|guard| unsafe { raise(guard) });
    null()
}

/// The module that a symbol is the entry point of.
fn module_of(symbol: &[u8]) -> Option<&[u8]> {
    let (prefix, module) = until(symbol, b'_');
    (starts(prefix, b"PyInit") || starts(prefix, b"PyModExport")).then_some(module)
}

/// # Safety
/// The library is being loaded.
pub unsafe fn refuse_import(guard: &'static Guard, whole_file: bool) -> bool {
    let mut places = REFUSED.iter().zip(&STAND_INS);
    let Some((cell, &stand_in)) =
        places.clone().find(|(cell, _)| cell.get().is_none()).or(places.next_back())
    else {
        return false;
    };
    cell.set(Some(guard));

    // SAFETY: the caller promises that the library is being loaded.
    let start_intercepting =
        |takes_all| !os::is_executable() && unsafe { intercept(takes_all) }.is_some();
    let is_own = |module: &[u8]| same(module, guard.record().get("module"));
    let mut has_entry = false;
    loader::for_each_export(&mut |export| has_entry |= module_of(export.name).is_some_and(is_own));
    // Any module may also be a submodule of another, which only running that one can show.
    let watches_parents = !whole_file && start_intercepting(false);
    let is_submodule = starts(guard.record().get("module"), b".");
    if is_submodule && watches_parents {
        return true;
    }
    // If no entry point has the guard's name, it is not known which one is meant.
    let takes_all = whole_file || !has_entry && is_own_library();

    let mut is_closed = (has_entry || takes_all) && !os::is_executable();
    loader::for_each_export(&mut |export| {
        let is_taken = STAND_INS.iter().any(|&taken| taken as *const () == export.address);
        if is_closed
            && module_of(export.name).is_some_and(|it| is_own(it) || takes_all && !is_taken)
        {
            // SAFETY: both kinds of entry point take nothing, and return null for an error.
            is_closed = unsafe { export.redirect(stand_in as *const ()) };
        }
    });
    if !is_closed {
        start_intercepting(takes_all);
    }
    is_closed
}

/// PyPy's symbols start with `PyPy` in place of `Py`.
fn symbol(name: &CStr) -> *const () {
    let mut buffer = [0; 48];
    Text::new(&mut buffer).str("Py").bytes(name.to_bytes());
    // SAFETY: the buffer is longer than any of the names, and starts as zeros.
    let in_pypy = unsafe { CStr::from_ptr(buffer.as_ptr().cast()) };
    present(Some(os::host_symbol(name))).unwrap_or_else(|| os::host_symbol(in_pypy))
}

/// `PyMethodDef`
#[repr(C)]
struct Method {
    name: *const c_char,
    function: extern "C" fn(Object, Object) -> Object,
    flags: c_int,
    documentation: *const c_char,
}

host_functions! {
    symbol;
    fn Py_DecRef(object: Object) -> ();
    fn Py_IsInitialized() -> c_int;
    fn PyCFunction_NewEx(method: &Method, this: Object, module: Object) -> Object;
    fn PyDict_GetItemString(dictionary: Object, key: *const c_char) -> Object;
    fn PyDict_Next(dictionary: Object, position: &mut isize, key: *mut Object, value: &mut Object) -> c_int;
    fn PyDict_SetItemString(dictionary: Object, key: *const c_char, value: Object) -> c_int;
    fn PyErr_Clear() -> ();
    fn PyErr_SetString(class: Object, text: *const u8) -> ();
    fn PyGILState_Check() -> c_int;
    fn PyImport_AddModule(name: *const c_char) -> Object;
    fn PyModule_GetDef(module: Object) -> *const ();
    fn PyModule_GetDict(module: Object) -> Object;
    fn PyModule_GetName(module: Object) -> *const c_char;
    fn PyModule_GetToken(module: Object, token: &mut *const ()) -> c_int;
    fn PyObject_CallObject(function: Object, arguments: Object) -> Object;
    fn PyTuple_GetItem(tuple: Object, index: isize) -> Object;
}

fn present(object: Option<Object>) -> Option<Object> {
    object.filter(|object| !object.is_null())
}

/// # Safety
/// This thread holds the interpreter's lock.
unsafe fn raise(guard: &Guard) -> Option<()> {
    // SAFETY: the symbol is a pointer to the class, and the refusal ends in NUL.
    unsafe {
        let class = *symbol(c"PyExc_ImportError").cast::<Object>().as_ref()?;
        PyErr_SetString(class, refusal(guard).as_ptr())
    }
}

/// Whether [`exec_dynamic`] refuses the file's modules that have no guard, too.
static INTERCEPTS_ALL: AtomicBool = AtomicBool::new(false);

/// Wraps the importer's step after the entry point, once. That refuses a module whose entry point
/// could not be replaced, and one that turns out to hold a refused submodule. It runs no Python code, which could hand the
/// interpreter to a thread that then waits for the loader.
///
/// # Safety
/// The library is being loaded.
unsafe fn intercept(takes_all: bool) -> Option<()> {
    const METH_VARARGS: c_int = 1;
    const METHOD: &Method = &Method {
        name: c"exec_dynamic".as_ptr(),
        function: exec_dynamic,
        flags: METH_VARARGS,
        documentation: null(),
    };
    static IS_WRAPPED: AtomicBool = AtomicBool::new(false);
    INTERCEPTS_ALL.store(takes_all || INTERCEPTS_ALL.load(Relaxed), Relaxed);
    if IS_WRAPPED.load(Relaxed) {
        return Some(());
    }
    // SAFETY: any thread may call the first two, which say whether this one may call the rest.
    unsafe {
        (Py_IsInitialized()? != 0 && PyGILState_Check()? != 0).then_some(())?;
        os::keep_loaded().then_some(())?;
        let names = PyModule_GetDict(present(PyImport_AddModule(c"_imp".as_ptr()))?)?;
        let original = present(PyDict_GetItemString(names, METHOD.name))?;
        let wrapper = present(PyCFunction_NewEx(METHOD, original, null()))?;
        PyDict_SetItemString(names, METHOD.name, wrapper)?;
    }
    IS_WRAPPED.store(true, Relaxed);
    Some(())
}

extern "C" fn exec_dynamic(original: Object, arguments: Object) -> Object {
    /// Modules may refer to each other.
    const DEEPEST_SUBMODULE: usize = 6;
    // SAFETY: Python holds its lock while it calls this function.
    unsafe {
        let is_refused = |depth| {
            let module = present(PyTuple_GetItem(arguments, 0));
            let refuser = module.and_then(|module| refuser_of(module, depth));
            PyErr_Clear();
            refuser.and_then(|guard| raise(guard)).is_some()
        };
        if is_refused(0) {
            return null();
        }
        match present(PyObject_CallObject(original, arguments)) {
            Some(result) if is_refused(DEEPEST_SUBMODULE) => {
                Py_DecRef(result);
                null()
            }
            result => result.unwrap_or(null()),
        }
    }
}

/// The guard that refuses a module of this file, or one of its submodules down to `depth`. It may
/// leave an error set.
///
/// # Safety
/// This thread holds the interpreter's lock.
unsafe fn refuser_of(module: Object, depth: usize) -> Option<&'static Guard> {
    // SAFETY: the caller holds the lock, and a module's name is a C string.
    unsafe {
        let mut definition = PyModule_GetDef(module)?;
        // From Python 3.15 a module may have only a token, which is the address of its slots.
        if definition.is_null() {
            PyModule_GetToken(module, &mut definition);
        }
        os::is_in_this_file(definition).then_some(())?;
        let name = PyModule_GetName(module).filter(|name| !name.is_null())?;
        let name = last_part(CStr::from_ptr(name).to_bytes());
        let guards = || REFUSED.iter().filter_map(GuardCell::get);
        let mut refuser =
            guards().find(|guard| same(name, last_part(guard.record().get("module"))));
        refuser = refuser.or(guards().next().filter(|_| INTERCEPTS_ALL.load(Relaxed)));

        let (members, mut position, mut member) = (PyModule_GetDict(module)?, 0, null());
        while refuser.is_none()
            && depth > 0
            && PyDict_Next(members, &mut position, null_mut(), &mut member)? != 0
        {
            refuser = refuser_of(member, depth - 1);
        }
        refuser
    }
}

fn last_part(name: &[u8]) -> &[u8] {
    name.rsplit(|&byte| byte == b'.').next().unwrap_or(name)
}
