//! Detection on made-up machines, for what no emulator or dump shows.

use cpuguard_rt::feature::probe::since;
use cpuguard_rt::feature::{aarch64 as arm, riscv, x86};
use cpuguard_rt::machine::x86::{self as cpuid, Cpu, Masks, Registers};
use cpuguard_rt::machine::{apple, hwcap, windows};
use cpuguard_rt::{Arch, Machine, Set};

/// An Intel CPU with every bit set, but for the leaves that a test replaces.
struct Fake(Vec<((u32, u32), Registers)>, u32);

const ALL: u32 = u32::MAX;

impl Cpu for Fake {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<Registers> {
        let usual = match (leaf, subleaf) {
            (0, _) => [0x24, 0, 0, 0],
            (7, 0) => [1, ALL, ALL, !(1 << 11)],
            (0x24, _) => [0, 2, 0, 0],
            (0x8000_0000, _) => [0x8000_0001, 0, 0, 0],
            _ => [ALL; 4],
        };
        Some(
            self.0
                .iter()
                .find(|(key, _)| *key == (leaf, subleaf))
                .map_or(usual, |(_, registers)| *registers),
        )
    }

    fn xcr0(&self) -> u32 {
        assert!(self.cpuid(1, 0).unwrap()[2] & 1 << 27 != 0, "XGETBV faults without OSXSAVE");
        self.1
    }
}

fn with(leaf: u32, subleaf: u32, registers: Registers) -> Machine {
    cpuid::features(&Fake(vec![((leaf, subleaf), registers)], ALL))
}

#[test]
fn state_that_the_os_has_not_enabled_is_disabled() {
    let machine = cpuid::features(&Fake(vec![], 3));
    assert!(
        machine
            .disabled
            .contains(x86::AVX | x86::F16C | x86::VAES | x86::AVX10_1 | x86::APXF | x86::AMX_TILE)
    );
    assert!(machine.present.contains(x86::GFNI | x86::BMI2 | x86::XSAVE | x86::PCLMULQDQ));
    assert!(with(1, 0, [0, 0, !(1 << 27), ALL]).disabled.contains(x86::AVX | x86::XSAVE));
}

#[test]
fn leaves_that_are_not_announced_are_not_believed() {
    assert!(with(0, 0, [4, 0, 0, 0]).absent.contains(x86::BMI1 | x86::AVX2));
    assert!(with(7, 0, [0, ALL, ALL, ALL]).absent.contains(x86::AVXVNNI | x86::APXF));
    assert!(with(0x8000_0000, 0, [0x0302_0101, 0, 0, 0]).absent.contains(x86::LZCNT));
    assert!(with(0, 0, [0x23, 0, 0, 0]).absent.contains(x86::AVX10_1));
}

#[test]
fn versions_and_errata() {
    assert_eq!(cpuid::features(&Fake(vec![], ALL)).absent, Set::EMPTY);
    assert_eq!(with(0x24, 0, [0, 0x7_0001, 0, 0]).absent, x86::AVX10_2);
    assert_eq!(with(0x19, 0, [0, 0x14, 0, 0]).absent, x86::KL | x86::WIDEKL);
    assert_eq!(with(7, 0, [1, ALL, ALL, ALL]).absent, x86::RTM);
    let without_avx = |signature| with(1, 0, [signature, 0, !(1 << 28), ALL]);
    assert!(without_avx(0x5_06e3).absent.contains(x86::BMI1 | x86::BMI2));
    assert!(without_avx(0x3_06c3).present.contains(x86::BMI1 | x86::BMI2));
}

#[test]
fn the_quick_test_passes_nothing_that_the_full_one_refuses() {
    let mut random = fastrand::Rng::with_seed(4);
    let (table, mut passes) = (Arch::X86_64.table(), 0);
    for _ in 0..20_000 {
        let leaves = [(0, 0), (1, 0), (7, 0), (7, 1), (0xd, 1), (0x8000_0001, 0)].map(|key| {
            let mut registers = [(); 4].map(|()| random.u32(..) | random.u32(..) | random.u32(..));
            registers[0] = match key {
                (0, 0) => random.u32(1..0x26),
                (1, 0) => random.choice([0x5_06e3, 0x3_06c3]).unwrap(),
                (7, 0) => random.u32(..2),
                _ => registers[0],
            };
            (key, registers)
        });
        let cpu = Fake(leaves.into(), random.choice([3, 7, 0xe7, ALL]).unwrap());
        let required = table.close(Set::of(random.usize(..table.probes.len()))) - table.invisible;
        if Masks::new(required).pass(&cpu) {
            assert_eq!(required & cpuid::features(&cpu).absent, Set::EMPTY);
            passes += 1;
        }
    }
    assert!(passes > 1000);
}

#[test]
fn macos_enables_avx512_on_demand() {
    let machine = |sysctl| cpuid::features(&Fake(vec![], apple::xcr0(7, |_| sysctl)));
    assert!(machine(Some(1)).present.contains(x86::V4));
    assert!(
        machine(Some(0)).absent.meets(x86::AVX512F) && machine(None).absent.meets(x86::AVX512F)
    );
}

#[test]
fn hyper_v_root_partition_is_no_guest() {
    let word = |text: &[u8; 4]| u32::from_le_bytes(*text);
    for (privileges, name) in [(1, None), (0, Some(&b"Hyper-V"[..]))] {
        let signature = [0, word(b"Micr"), word(b"osof"), word(b"t Hv")];
        let cpu = Fake(
            vec![((0x4000_0000, 0), signature), ((0x4000_0003, 0), [0, privileges, 0, 0])],
            ALL,
        );
        let mut machine = Machine::UNKNOWN;
        cpuid::identify(&cpu, &mut machine);
        assert_eq!(machine.hypervisor_name(), name);
    }
}

#[test]
fn a_kernel_says_nothing_of_features_newer_than_itself() {
    let with_lse = |release| {
        hwcap::features(
            Arch::Aarch64,
            [Some(0x1ff), Some(0), None, None],
            hwcap::kernel_version(release),
        )
    };
    assert!(with_lse(b"6.1.0-18-arm64").absent.contains(arm::I8MM | arm::SVE));
    assert!(!with_lse(b"4.14.117-perf").absent.meets(arm::I8MM | arm::DOTPROD));
}

#[test]
fn windows_false_is_a_no_only_for_numbers_that_it_knows() {
    let machine =
        |numbers: &[u32], build| windows::aarch64(|number| numbers.contains(&number), build);
    let old = machine(&[19, 31], 19041);
    assert!(
        old.absent.contains(arm::AES | arm::SVE)
            && !old.absent.meets(arm::LSE | arm::DOTPROD | arm::RCPC)
    );
    let new = machine(&[19, 30, 31, 34, 43, 45, 67], 26100);
    assert!(
        new.absent.contains(arm::JSCONV | arm::I8MM)
            && new.present.contains(arm::LSE | arm::RDM | arm::FP16)
    );
    assert!(!(new.absent | new.present).meets(arm::BF16 | arm::FCMA | arm::FLAGM));
}

/// `imafdc`
const RV64GC: u64 = 0x112d;
/// `riscv_hwprobe`'s bits for `fd`, `c`, `zba`, `zbb` and `zbs`.
const FIRST_PROBED: u64 = 0b11_1011;

fn risc_v(hwcap: u64, hwprobe: Option<u64>, kernel: u8) -> Machine {
    hwcap::features(Arch::Riscv64, [Some(hwcap), None, hwprobe, None], kernel)
}

/// qemu-user passes on the host's version, and answers `riscv_hwprobe` from a list of its own.
#[test]
fn a_new_kernel_does_not_vouch_for_an_old_hwprobe() {
    const ZICOND: u64 = 1 << 35;
    const ZCA: u64 = 1 << 43;
    let answering = |answer| risc_v(RV64GC, Some(answer), since(6, 17)).absent;
    assert!(!answering(FIRST_PROBED).meets(riscv::ZCB | riscv::ZICOND | riscv::ZFA));
    assert!(!answering(FIRST_PROBED | ZICOND).meets(riscv::ZCB | riscv::ZCA));
    assert!(answering(FIRST_PROBED | ZICOND).contains(riscv::ZFA));
    assert!(answering(FIRST_PROBED | ZCA).contains(riscv::ZCB | riscv::ZICOND));
    assert!(answering(0b11).contains(riscv::ZBA | riscv::ZBB));
}

/// T-Head's and Sophgo's kernels set the letter for vectors 0.7.1 (openjdk/jdk#15898).
#[test]
fn only_hwprobe_vouches_for_vectors() {
    let (lettered, probed) = (RV64GC | hwcap::VECTORS_ENABLED, Some(FIRST_PROBED | 1 << 2));
    let vendors = risc_v(lettered, None, since(5, 10));
    assert!(!(vendors.present | vendors.absent).meets(riscv::V | riscv::ZVE32X));
    assert!(risc_v(lettered, Some(FIRST_PROBED), since(6, 6)).absent.contains(riscv::V));
    assert!(risc_v(lettered, probed, since(6, 6)).present.contains(riscv::V));
    for answer in [None, probed] {
        assert!(risc_v(RV64GC, answer, since(6, 6)).absent.contains(riscv::V | riscv::ZVE32X));
    }
    let length_is_read =
        [(lettered, None), (lettered, Some(3)), (RV64GC, probed), (lettered, probed)]
            .map(|(hwcap, answer)| hwcap::has_vectors(hwcap, answer));
    assert_eq!(length_is_read, [false, false, false, true]);
}

#[test]
fn the_exynos_9810_has_only_what_all_its_cores_have() {
    let reported = 0x7ff;
    let on = |chip: &[u8]| hwcap::on_every_core(reported, chip);
    let phone = hwcap::features(
        Arch::Aarch64,
        [Some(on(b"exynos9810\0")), Some(0), None, None],
        since(4, 9),
    );
    assert!(
        phone.absent.contains(arm::LSE | arm::FP16) && phone.present.contains(arm::AES | arm::CRC)
    );
    assert_eq!([on(b"exynos9820\0"), on(b"\0")], [reported; 2]);
}
