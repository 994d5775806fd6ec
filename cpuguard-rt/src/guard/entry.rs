//! The functions of the portable core.
//!
//! The build script compiles this crate a second time, for the target's default CPU. That copy
//! defines these functions and the ordinary copy calls them. Where there is no second copy, they
//! are ordinary functions.

#![allow(unused_imports, reason = "the bodies are left out where the core is linked")]

pub use super::state::{Guard, PASSED};
#[cfg(any(not(core_object = "linked"), test))]
use super::{check, fallback, library, program};
use crate::feature::Set;
use crate::platform::ARCH;
use crate::platform::os::Process;
use crate::query::{self, Answers};
use crate::text::Text;
use crate::verdict::{CAPACITY, Tone};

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

            #[cfg(all(core_object = "this", not(guard_hook = "elf-list")))]
            core::arch::global_asm!(crate::hide!("{}"), sym $name);
        )*
    };
}

entries! {
    /// The start-up hook.
    ///
    /// # Safety
    /// The first two arguments are the loader's own.
    fn start(first: usize, second: *const (), guard: &'static Guard) {
        // SAFETY: the caller promises the same.
        if let Some(process) = unsafe { Process::starting(first, second) } {
            guard.count_call();
            match guard.in_host {
                // SAFETY: this is the hook.
                Some(action) => unsafe { action(guard, &process) },
                None => program::start(guard, &process),
            }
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

    /// The action of a program's guard that is not in a binary crate.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn start_anywhere(guard: &'static Guard, process: &Process) {
        program::start_anywhere(guard, process);
    }

    /// The action of an export.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn load_export(guard: &'static Guard, process: &Process) {
        // SAFETY: the hook is the caller.
        unsafe { library::load(guard, process, |_, _| true) }
    }

    /// The action of a Python module.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn load_python(guard: &'static Guard, process: &Process) {
        // SAFETY: the hook is the caller.
        unsafe { library::load(guard, process, library::refuse_import) }
    }

    /// The action of a Node add-on.
    ///
    /// # Safety
    /// Only the hook calls an action.
    fn load_node(guard: &'static Guard, process: &Process) {
        // SAFETY: the hook is the caller.
        unsafe { library::load(guard, process, library::refuse_require) }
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
        program::hint_unused(guard, process);
    }

    /// See [`Answers::ask`].
    ///
    /// # Safety
    /// As for [`passes`].
    fn has(answers: &Answers, wanted: &Set) -> bool {
        answers.ask(*wanted)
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

    /// See [`crate::query::fix_cap`].
    ///
    /// # Safety
    /// Always safe: it is `unsafe` as the other entries are.
    fn fix_cap(cap: u32) -> u32 {
        query::fix_cap(cap)
    }

    /// Stores what a guard that has not passed found missing.
    ///
    /// # Safety
    /// Always safe: it is `unsafe` as the other entries are.
    fn missing(guard: &Guard, features: &mut Set) {
        *features = guard.missing.load();
    }

    /// Stores the name of the missing feature at `position`, or returns false past the last.
    ///
    /// # Safety
    /// Always safe: it is `unsafe` as the other entries are.
    fn missing_name(guard: &Guard, position: usize, name: &mut &'static [u8]) -> bool {
        let row = guard.missing.load().rows().nth(position);
        row.map(|row| *name = ARCH.table().features.get(row)).is_some()
    }

    /// Adds what the guards of this file require.
    ///
    /// # Safety
    /// Always safe: it is `unsafe` as the other entries are.
    fn add_required(features: &mut Set) {
        *features |= check::required();
    }
}

#[cfg(guard_hook = "elf-list")]
entries! {
    /// The start-up hook where no thunk can be written: calls that of every guard in the file.
    ///
    /// # Safety
    /// The arguments are the loader's own.
    fn start_listed(first: usize, second: *const ()) {
        for guard in crate::platform::hook::listed_guards() {
            // SAFETY: the caller promises the same, and the list holds static guards.
            unsafe { start(first, second, &*guard.cast()) }
        }
    }
}

#[cfg(core_object = "this")]
#[panic_handler]
fn unreachable(_: &core::panic::PanicInfo) -> ! {
    // Optimisation removes every panic, and a test holds it to that.
    loop {}
}
