//! The functions of the portable core.
//!
//! The build script compiles this crate a second time, for the target's default CPU. That copy
//! defines these functions and the ordinary copy calls them. Where there is no second copy, they
//! are ordinary functions.

#[allow(unused_imports, reason = "the bodies are left out where the core is linked")]
use crate::{
    Guard, Set, Text, fallback,
    guard::{PASSED, REFUSED},
    library,
    message::{CAPACITY, Tone},
    platform::{ARCH, os::Process},
    query,
};

#[allow(unused_imports, reason = "as above")]
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

macro_rules! entries {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        // Not for unit tests: only rustc, and no linker, can read an archive that has no index.
        #[cfg(all(core_object = "linked", not(test)))]
        #[link(name = "cpuguard_core.a", kind = "static", modifiers = "+verbatim")]
        #[allow(improper_ctypes, reason = "one compiler builds both sides, from one source")]
        unsafe extern "C" {$(
            $(#[$doc])*
            #[link_name = concat!(env!("CPUGUARD_CORE"), "_", stringify!($name))]
            pub fn $name($($argument: $type),*) $(-> $result)?;
        )*}

        $(
            $(#[$doc])*
            #[cfg(any(not(core_object = "linked"), test))]
            #[cfg_attr(
                core_object = "this",
                unsafe(export_name = concat!(env!("CPUGUARD_CORE"), "_", stringify!($name)))
            )]
            pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? $body

            #[cfg(core_object = "this")]
            crate::hide_symbol!($name);
        )*
    };
}

entries! {
    /// The start-up hook: the stub has put the guard in place of the loader's first argument.
    ///
    /// # Safety
    /// The other arguments are the loader's own.
    fn start(guard: &'static Guard, second: *const (), third: *const ()) {
        // SAFETY: the caller promises the same.
        if let Some(process) = unsafe { Process::starting(second, third) } {
            guard.start(&process);
        }
    }

    /// The start-up hook where no stub can be written: starts every guard in the file.
    ///
    /// # Safety
    /// The arguments are the loader's own.
    fn start_listed(_first: usize, second: *const (), third: *const ()) {
        for guard in crate::platform::hook::listed_guards() {
            // SAFETY: the caller promises the same.
            unsafe { start(guard, second, third) }
        }
    }

    /// Whether the CPU has what the guard needs.
    ///
    /// # Safety
    /// No thread changes the environment meanwhile, as for every reader of it.
    fn passes(guard: &Guard) -> bool {
        guard.passes(&Process::running())
    }

    /// Writes the refusal of a guard that has not passed, in UTF-8, and returns its length.
    ///
    /// # Safety
    /// `buffer` has room for [`CAPACITY`] bytes, and the environment is as for [`passes`].
    fn describe(guard: &Guard, buffer: *mut u8) -> usize {
        // SAFETY: the caller gives the room, which is initialised before it is borrowed.
        let mut text = Text::new(unsafe {
            buffer.write_bytes(0, CAPACITY);
            core::slice::from_raw_parts_mut(buffer, CAPACITY)
        });
        guard.describe(&Process::running(), Tone::Refusal, &mut text);
        text.written().len()
    }

    /// Whether an exported function may run.
    ///
    /// # Safety
    /// As for [`passes`].
    fn admits(guard: &Guard) -> bool {
        library::obstacle(guard).is_none()
    }

    /// Gives a C caller the refusal as `snprintf` would. It is empty if the CPU will do.
    ///
    /// # Safety
    /// `buffer` has room for `size` bytes, and the environment is as for [`passes`].
    fn copy_refusal(buffer: *mut u8, size: usize, guard: &Guard) -> usize {
        if buffer.is_null() || size == 0 {
            return library::copy_refusal(guard, &mut []);
        }
        // SAFETY: the caller gives the room, which is initialised before it is borrowed.
        library::copy_refusal(guard, unsafe {
            buffer.write_bytes(0, size.min(CAPACITY));
            core::slice::from_raw_parts_mut(buffer, size.min(CAPACITY))
        })
    }

    /// The action of an export in a shared library.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn contain(guard: &'static Guard, _process: &Process) {
        library::disarm(guard);
    }

    /// The action of an export in a static library.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn stay_silent(_guard: &'static Guard, _process: &Process) {}

    /// The action of a Python module.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn refuse_import(guard: &'static Guard, process: &Process) {
        library::refuse_import(guard, process);
    }

    /// The action of a Node add-on.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn refuse_require(guard: &'static Guard, process: &Process) {
        library::refuse_require(guard, process);
    }

    /// The action of a guard with a fallback.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn fall_back(guard: &'static Guard, process: &Process) {
        fallback::run(guard, process);
    }

    /// The action of a guard with `hint_unused`.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn hint_unused(guard: &'static Guard, process: &Process) {
        guard.hint(process);
    }

    /// Whether all of `wanted` is usable. It keeps an answer that cannot change in `answer`.
    ///
    /// # Safety
    /// As for [`passes`].
    fn has(answer: &AtomicU8, wanted: &Set) -> bool {
        let lacking = *wanted - query::usable(*wanted);
        if !query::may_come(lacking) {
            answer.store(if lacking.is_empty() { PASSED } else { REFUSED }, Relaxed);
        }
        lacking.is_empty()
    }

    /// Removes the features that are not usable.
    ///
    /// # Safety
    /// As for [`passes`].
    fn keep_usable(features: &mut Set) {
        *features = query::usable(*features);
    }

    /// The tiers that the cap allows, which fixes it.
    ///
    /// # Safety
    /// As for [`passes`].
    fn cap() -> u16 {
        query::cap().0
    }

    /// See [`query::fix_cap`].
    ///
    /// # Safety
    /// Always safe: it is `unsafe` as the other entries are.
    fn fix_cap(cap: u32) -> u32 {
        query::fix_cap(cap)
    }

    /// Stores the name of the missing feature at `position`, or returns false past the last.
    ///
    /// # Safety
    /// Always safe: it is `unsafe` as the other entries are.
    fn missing_name(guard: &Guard, position: usize, name: &mut &'static [u8]) -> bool {
        let row = guard.missing().rows().nth(position);
        row.map(|row| *name = ARCH.table().features.get(row)).is_some()
    }
}

#[cfg(core_object = "this")]
#[panic_handler]
fn unreachable(_: &core::panic::PanicInfo) -> ! {
    // Optimisation removes every panic, and a test holds it to that.
    loop {}
}
