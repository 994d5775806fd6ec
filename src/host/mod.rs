//! What numeric libraries ask about the machine.

pub mod isa;
#[allow(missing_docs)]
pub mod platform;
pub mod topology;

use std::borrow::ToOwned;
use std::string::String;
use std::sync::{LazyLock, OnceLock};

use cpuguard_rt::platform::{ARCH, cpu};
use cpuguard_rt::{Machine, guard::entry, query::tier::Cap};

use crate::error::Error;
use crate::features::Features;
use isa::{Capabilities, DataType, Isa};
use topology::Topology;

/// The machine that the program runs on. The first call fixes the [cap](crate::set_max_isa).
///
/// ```
/// let host = cpuguard::host();
/// println!("{} with {} threads", host.isa().description(), host.threads());
/// let block_bytes = host.cache_per_core_or_default(2) / 2;
/// # assert!(block_bytes > 0);
/// ```
#[must_use]
pub fn host() -> &'static Host {
    static HOST: LazyLock<Host> = LazyLock::new(|| Host {
        // SAFETY: code that changes the environment must itself rule out concurrent readers.
        cap: Cap(unsafe { entry::cap() }),
        names: LazyLock::new(Names::ask),
        topology: LazyLock::new(platform::topology),
        threads: OnceLock::new(),
    });
    &HOST
}

/// The answers of [`host`]. Each part is worked out when it is first asked for.
#[derive(Debug)]
pub struct Host {
    cap: Cap,
    names: LazyLock<Names>,
    topology: LazyLock<Topology>,
    threads: OnceLock<usize>,
}

#[derive(Debug)]
struct Names {
    vendor: Option<String>,
    brand: Option<String>,
    hypervisor: Option<String>,
}

impl Names {
    fn ask() -> Names {
        let mut machine = Machine::UNKNOWN;
        cpu::identify(&mut machine);
        let text =
            |bytes: &[u8]| (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned());
        Names {
            vendor: text(machine.vendor.bytes())
                .or_else(|| platform::vendor().map(ToOwned::to_owned)),
            brand: text(machine.brand.bytes()),
            hypervisor: machine
                .hypervisor_name()
                .map(|name| text(name).unwrap_or("unnamed".to_owned())),
        }
    }
}

/// The hint, and whether the program set it.
static PREFERS_256_BIT: OnceLock<(bool, bool)> = OnceLock::new();

/// Sets the hint that [`Host::prefers_256_bit`] gives to kernels.
///
/// # Errors
/// If the hint is already fixed: by an earlier call, or by being read.
pub fn set_prefer_256_bit(prefer: bool) -> Result<(), Error> {
    let set_before = || PREFERS_256_BIT.get().is_some_and(|(_, by_program)| *by_program);
    PREFERS_256_BIT.set((prefer, true)).map_err(|_| Error::fixed("the 256-bit hint", set_before()))
}

/// A cheap counter that grows with time, in units that differ between machines: `RDTSC` on x86, the
/// virtual counter on `AArch64`, and nanoseconds elsewhere.
#[inline]
#[must_use]
pub fn timestamp() -> u64 {
    platform::timestamp()
}

impl Host {
    /// Such as `GenuineIntel`, if the system says.
    pub fn vendor(&self) -> Option<&str> {
        self.names.vendor.as_deref()
    }

    /// The CPU's model name, if the system says.
    pub fn brand(&self) -> Option<&str> {
        self.names.brand.as_deref()
    }

    /// Such as `KVM`, if this is an x86 virtual machine.
    pub fn hypervisor(&self) -> Option<&str> {
        self.names.hypervisor.as_deref()
    }

    /// The highest level that is usable, such as `x86-64-v3` or `armv8.2-a`.
    pub fn level(&self) -> Option<&'static str> {
        let level =
            ARCH.table().level_of(Features::usable().0).filter(|_| ARCH != cpuguard_rt::Arch::X86);
        level.map(|level| ARCH.table().levels.str(level))
    }

    fn capabilities(&self) -> Capabilities {
        let features = Features::usable().0;
        Capabilities::new(ARCH, features, self.cap, platform::scalable_vector_bytes(features))
    }

    /// The best tier that the machine has and the cap allows.
    pub fn isa(&self) -> Isa {
        self.capabilities().isa()
    }

    /// Whether the machine has this tier and the cap allows it. A better tier does not always imply it.
    pub fn has_isa(&self, isa: Isa) -> bool {
        self.capabilities().has(isa)
    }

    /// The width of [`Host::isa`]'s vector registers. For SVE it is their real length.
    pub fn vector_bytes(&self) -> Option<usize> {
        self.capabilities().vector_bytes()
    }

    /// Whether kernels can compute with this type.
    pub fn supports(&self, data_type: DataType) -> bool {
        self.capabilities().supports(data_type)
    }

    /// Whether kernels can train with this type.
    pub fn supports_training(&self, data_type: DataType) -> bool {
        self.capabilities().supports_training(data_type)
    }

    /// What to scale signed 8-bit weights by, so that sums of their products with signed 8-bit
    /// inputs do not saturate: 0.5 on x86 without VNNI, and otherwise 1.
    pub fn int8_weight_scale(&self) -> f32 {
        self.capabilities().int8_weight_scale()
    }

    /// Whether kernels should use 256-bit vectors where they could use wider ones. Reading it fixes it.
    pub fn prefers_256_bit(&self) -> bool {
        PREFERS_256_BIT.get_or_init(|| (false, false)).0
    }

    /// The bytes of data cache at `level`, from 1, divided by the physical cores that share it.
    pub fn cache_per_core(&self, level: usize) -> Option<usize> {
        self.topology.cache_per_core(level)
    }

    /// [`Host::cache_per_core`], or else 32 KiB, 512 KiB or 1 MiB for level 1, 2 or above.
    pub fn cache_per_core_or_default(&self, level: usize) -> usize {
        self.cache_per_core(level).unwrap_or([32 << 10, 512 << 10, 1 << 20][level.clamp(1, 3) - 1])
    }

    /// The physical cores of one socket, if the system says.
    pub fn cores(&self) -> Option<usize> {
        self.topology.cores
    }

    /// How many threads to use: [`Host::cores`], or fewer if the affinity mask or a cgroup's quota
    /// allowed fewer at the first call. It is at least 1.
    pub fn threads(&self) -> usize {
        let allowed = || std::thread::available_parallelism().ok().map(usize::from);
        *self.threads.get_or_init(|| allowed().into_iter().chain(self.cores()).min().unwrap_or(1))
    }
}
