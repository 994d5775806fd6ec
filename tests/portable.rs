//! Proof by disassembly that nothing from the start-up hook to the exit is above the target's default CPU.
//! The lab does the same for the other platforms.
#![cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]

use std::collections::{BTreeSet, HashMap};

use cpuguard_lab::Project;
use iced_x86::{CpuidFeature::*, Decoder, FlowControl, Instruction};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

const IMPORTS: [&str; 7] =
    ["__x86_get_cpuid_feature_leaf", "_exit", "getauxval", "memcpy", "memset", "poll", "write"];

/// Follows every branch from the first entry of a start-up table, and counts the instructions.
fn walk(program: &[u8], table: &str) -> usize {
    let file = object::File::parse(program).unwrap();
    let slots: HashMap<_, _> = file.dynamic_relocations().unwrap().collect();
    let mut pending = vec![slots[&file.section_by_name(table).unwrap().address()].addend() as u64];
    let (text, mut seen) = (file.section_by_name(".text").unwrap(), BTreeSet::new());
    while let Some(address) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        let code = &text.data().unwrap()[(address - text.address()) as usize..];
        let instruction: Instruction = Decoder::with_ip(64, code, address, 0).decode();
        // XGETBV follows a test of OSXSAVE, TZCNT runs as BSF, and ENDBR64 is a NOP.
        let is_excused = ["Xgetbv", "Tzcnt", "Endbr64"]
            .contains(&format!("{:?}", instruction.mnemonic()).as_str());
        let baseline =
            [INTEL8086, INTEL186, INTEL386, INTEL486, X64, CMOV, CPUID, MULTIBYTENOP, SSE, SSE2];
        assert!(
            is_excused
                || instruction.cpuid_features().iter().all(|feature| baseline.contains(feature)),
            "{:?} at {address:x}",
            instruction.code()
        );

        let mut returns = !matches!(
            instruction.flow_control(),
            FlowControl::Return
                | FlowControl::UnconditionalBranch
                | FlowControl::IndirectBranch
                | FlowControl::Exception
                | FlowControl::Interrupt
        );
        if instruction.near_branch_target() != 0 {
            pending.push(instruction.near_branch_target());
        }
        // Any pointer that it loads may be called.
        if let Some(slot) = slots
            .get(&instruction.ip_rel_memory_address())
            .filter(|_| instruction.is_ip_rel_memory_operand())
        {
            match slot.target() {
                RelocationTarget::Symbol(index) => {
                    let name = file
                        .dynamic_symbol_table()
                        .unwrap()
                        .symbol_by_index(index)
                        .unwrap()
                        .name()
                        .unwrap();
                    assert!(IMPORTS.contains(&name) || name == "environ", "{name} is imported");
                    returns &= name != "_exit";
                }
                _ => pending.extend(Some(slot.addend() as u64).filter(|target| {
                    (text.address()..text.address() + text.size()).contains(target)
                })),
            }
        }
        let function = file
            .symbols()
            .find(|symbol| (symbol.address()..symbol.address() + symbol.size()).contains(&address))
            .unwrap();
        assert!(
            function.name().unwrap().contains("cpuguard")
                && !function.name().unwrap().contains("panic"),
            "{function:?}"
        );
        // Jump tables and the closures that it passes on lead to code of the core too.
        if instruction.is_ip_rel_memory_operand()
            && (text.address()..text.address() + text.size())
                .contains(&instruction.ip_rel_memory_address())
        {
            pending.push(instruction.ip_rel_memory_address());
        }
        let is_table_jump = instruction.flow_control() == FlowControl::IndirectBranch;
        if (returns || is_table_jump || function.size() > 32)
            && instruction.next_ip() < function.address() + function.size()
        {
            pending.push(instruction.next_ip());
        }
    }
    seen.len()
}

#[test]
fn the_path_from_hook_to_exit_is_portable() {
    let project = Project::new("portable").cpu("x86-64-v4");
    for project in [project.clone().debug(), project.env("CARGO_PROFILE_RELEASE_LTO", "fat")] {
        let program = std::fs::read(project.build()).unwrap();
        for table in [".preinit_array", ".init_array"] {
            assert!(walk(&program, table) > 1000);
        }
    }
}

#[test]
fn the_guard_adds_at_most_12_kib() {
    let project = Project::new("size").cpu("x86-64-v3").env("CARGO_PROFILE_RELEASE_STRIP", "true");
    let [guarded, plain] = [project.build(), project.unguarded().build()]
        .map(|program| program.metadata().unwrap().len());
    assert!(guarded - plain <= 12 * 1024, "it adds {} bytes", guarded - plain);
}
