//! x86-64, through iced.

use std::sync::LazyLock;

use cpuguard_rt::Set;
use iced_x86::{
    Code, DecoderError, DecoderOptions, FastFormatter, FlowControl, Mnemonic, OpKind, Register,
};

use super::instruction::{self, Flow, Instruction, Numbers};
use super::{x86_features, x86_newer};
use crate::base::UNREAD;
use crate::binary::image::Image;

/// What is the same for every instruction of one opcode.
#[derive(Clone, Copy)]
struct Opcode {
    features: Set,
    flow: Flow,
    is_ordinary: bool,
    is_padding: bool,
    is_probe: bool,
}

static OPCODES: LazyLock<Vec<Opcode>> = LazyLock::new(|| {
    let describe = |code: Code| {
        use Mnemonic::*;
        let (mnemonic, features) = (code.mnemonic(), x86_features::features(code));
        let flow = match code.flow_control() {
            _ if code == Code::INVALID => Flow::Invalid,
            _ if matches!(mnemonic, Syscall | Sysenter) => Flow::Next,
            _ if matches!(mnemonic, Int3 | Hlt) => Flow::Stop,
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump,
            FlowControl::ConditionalBranch => Flow::Branch,
            FlowControl::Return => Flow::Return,
            FlowControl::Exception => Flow::Stop,
            _ => Flow::Next,
        };
        let is_ordinary = matches!(
            mnemonic,
            Vzeroupper
                | Vmovups
                | Vmovaps
                | Vmovupd
                | Vmovapd
                | Vmovdqu
                | Vmovdqa
                | Vmovdqu8
                | Vmovdqu64
                | Vmovdqa64
                | Vmovss
                | Vmovsd
                | Vmovd
                | Vmovq
                | Vpxor
                | Vxorps
                | Vxorpd
                | Vpinsrq
                | Vpinsrd
        );
        Opcode {
            features,
            flow,
            is_ordinary,
            is_padding: matches!(mnemonic, Nop | Int3),
            is_probe: matches!(mnemonic, Cpuid | Xgetbv),
        }
    };
    Code::values().map(describe).collect()
});

pub struct Decoder<'a> {
    image: &'a Image<'a>,
    opcodes: &'static [Opcode],
    iced: iced_x86::Decoder<'a>,
    start: u64,
    bytes: &'a [u8],
    decoded: iced_x86::Instruction,
}

impl<'a> Decoder<'a> {
    pub fn new(image: &'a Image, start: u64, bytes: &'a [u8]) -> Self {
        let iced = iced_x86::Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
        Decoder { image, opcodes: &OPCODES, iced, start, bytes, decoded: Default::default() }
    }

    #[cold]
    fn decode_newer(&mut self, address: u64) -> Opcode {
        let bytes = &self.bytes[(address - self.start) as usize..];
        let Some((stand_in, features)) = x86_newer::stand_in(bytes, address) else {
            let features = UNREAD.when(self.iced.last_error() != DecoderError::NoMoreBytes);
            self.decoded.set_len(1);
            return Opcode { features, ..self.opcodes[Code::INVALID as usize] };
        };
        self.decoded = stand_in;
        let older = self.opcodes[stand_in.code() as usize];
        Opcode { features: older.features | features, is_padding: false, ..older }
    }

    /// The address that the instruction holds, in any of its forms.
    #[inline(always)]
    fn address_in(&self, flow: Flow) -> u64 {
        let decoded = &self.decoded;
        if decoded.memory_base() == Register::RIP {
            let address = decoded.memory_displacement64();
            return self.image.constant(address).unwrap_or(address);
        } else if decoded.op0_kind() == OpKind::NearBranch64 {
            return decoded.near_branch64();
        } else if !self.image.tables.is_fixed
            || flow != Flow::Next && decoded.memory_index() != Register::None
        {
            return 0;
        }
        let is_move = matches!(decoded.mnemonic(), Mnemonic::Mov | Mnemonic::Push);
        let immediate =
            decoded.try_immediate(decoded.op_count().saturating_sub(1)).ok().filter(|_| is_move);
        let has_memory = decoded.op_kinds().any(|kind| kind == OpKind::Memory);
        let displacement = has_memory.then_some(decoded.memory_displacement64());
        immediate
            .into_iter()
            .chain(displacement)
            .find(|&address| self.image.section(address).is_some())
            .unwrap_or(0)
    }
}

impl instruction::Decoder for Decoder<'_> {
    #[inline(always)]
    fn decode(&mut self, address: u64, _: &mut Numbers) -> Instruction {
        if self.iced.ip() != address {
            self.iced.set_ip(address);
            let _ = self.iced.set_position((address - self.start) as usize);
        }
        self.iced.decode_out(&mut self.decoded);
        let Opcode { features, flow, is_ordinary, is_padding, is_probe } =
            match self.decoded.is_invalid() {
                true => self.decode_newer(address),
                false => self.opcodes[self.decoded.code() as usize],
            };
        let (length, target) = (self.decoded.len() as u8, self.address_in(flow));
        Instruction {
            address,
            length,
            flow,
            target,
            literal: 0,
            features,
            is_ordinary,
            is_padding,
            is_probe,
        }
    }
}

pub fn describe(image: &Image, address: u64) -> (Instruction, String) {
    let (mut decoder, mut text) =
        (Decoder::new(image, address, image.bytes(address)), String::new());
    let instruction = instruction::Decoder::decode(&mut decoder, address, &mut Numbers::default());
    if decoder.iced.last_error() != DecoderError::None {
        // Four bytes hold the opcode of most that cannot be measured.
        let bytes = decoder.bytes.iter().take(usize::from(instruction.length).max(4));
        let bytes = Vec::from_iter(bytes.map(|byte| format!("{byte:#04x}")));
        return (instruction, format!(".byte {}", bytes.join(", ")));
    }
    let mut formatter = FastFormatter::new();
    formatter.options_mut().set_space_after_operand_separator(true);
    formatter.options_mut().set_use_hex_prefix(true);
    formatter.format(&decoder.decoded, &mut text);
    (instruction, text)
}

/// Whether a compiler or a kernel's author would write it. Data that is read as code soon gives
/// one that they would not, or runs into bytes that are no instruction.
pub fn is_plausible(image: &Image, instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let bytes = image.bytes(instruction.address);
    let it = iced_x86::Decoder::new(64, bytes, DecoderOptions::NONE).decode();
    #[rustfmt::skip]
    let is_odd = matches!(
        it.mnemonic(),
        Clc | Cmc | Stc | Std | Int | Int1 | Iretd | Retf | Enter | Xlatb | Wait | Lahf | Sahf | Popfq
            | Loope | Loopne | Rcl | Rcr | Lodsb | Lodsd | Scasb | Scasd | Cmpsb
    );
    let goes_astray = instruction.flow != Flow::Next
        && it.op0_kind() == OpKind::NearBranch64
        && !image.is_code(instruction.target);
    let is_x87 = (0xd8..=0xdf).contains(&bytes[0]);
    let has_segment = it.has_segment_prefix() && it.segment_prefix() != Register::FS;
    !(it.is_invalid()
        || it.is_privileged()
        || is_odd
        || goes_astray
        || is_x87
        || has_segment && !instruction.is_padding
        || bytes.starts_with(&[0, 0]))
}
