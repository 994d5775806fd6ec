//! The calls that led a stopped task to where it is.

use std::fs::File;
use std::os::unix::fs::FileExt;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection,
};
use nix::libc::user_regs_struct;
use object::{Object, ObjectSection};

use super::space::Space;
use crate::rehearsal::place::Place;

const MOST_CALLERS: usize = 8;

/// By their numbers in DWARF.
type Registers = [u64; 17];
const FRAME: usize = 6;
const STACK: usize = 7;
const NEXT: usize = 16;

/// The nearest first. Each is a place within the calling instruction.
pub fn callers(space: &Space, memory: &File, it: &user_regs_struct) -> Vec<Place> {
    #[rustfmt::skip]
    let mut registers = [
        it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp,
        it.r8, it.r9, it.r10, it.r11, it.r12, it.r13, it.r14, it.r15, it.rip,
    ];
    let read = |address| {
        let mut word = [0; 8];
        memory.read_exact_at(&mut word, address).ok().map(|()| u64::from_le_bytes(word))
    };
    let caller = |place: &Place| {
        registers = match by_tables(place, &registers, read) {
            Some(caller) => caller?,
            None => by_frame_pointer(registers, read)?,
        };
        space.place(registers[NEXT].checked_sub(1)?)
    };
    std::iter::successors(space.place(it.rip), caller).skip(1).take(MOST_CALLERS).collect()
}

/// Gives nothing if no unwind table covers the place, and `Some(None)` if it names no caller.
fn by_tables(
    place: &Place,
    registers: &Registers,
    read: impl Fn(u64) -> Option<u64>,
) -> Option<Option<Registers>> {
    let file = place.file.binary().ok()?.file;
    let (index, frames) =
        (file.section_by_name(".eh_frame_hdr"), file.section_by_name(".eh_frame")?);
    let bases = BaseAddresses::default().set_eh_frame(frames.address());
    let (frames, cie) = (EhFrame::new(frames.data().ok()?, LittleEndian), EhFrame::cie_from_offset);
    let entry = match index {
        Some(index) => {
            let bases = bases.clone().set_eh_frame_hdr(index.address());
            let index = EhFrameHdr::new(index.data().ok()?, LittleEndian).parse(&bases, 8).ok()?;
            index.table()?.fde_for_address(&frames, &bases, place.address, cie)
        }
        None => frames.fde_for_address(&bases, place.address, cie),
    };
    let mut context = UnwindContext::new();
    let row =
        entry.ok()?.unwind_info_for_address(&frames, &bases, &mut context, place.address).ok()?;
    let caller = || {
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let mut caller = *registers;
        caller[STACK] = registers.get(usize::from(register.0))?.wrapping_add_signed(offset);
        caller[NEXT] = 0;
        for (register, rule) in row.registers().filter(|it| usize::from(it.0.0) <= NEXT) {
            if let RegisterRule::Offset(offset) = rule {
                caller[usize::from(register.0)] = read(caller[STACK].wrapping_add_signed(*offset))?;
            }
        }
        Some(caller)
    };
    Some(caller())
}

/// Go keeps frame pointers, and has no such tables.
fn by_frame_pointer(mut it: Registers, read: impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    let frame = Some(it[FRAME]).filter(|&frame| frame.wrapping_sub(it[STACK]) < 1 << 20)?;
    (it[FRAME], it[NEXT], it[STACK]) = (read(frame)?, read(frame + 8)?, frame + 16);
    Some(it)
}
