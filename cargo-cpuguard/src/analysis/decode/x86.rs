//! x86-64, through iced.

use std::sync::LazyLock;

use cpuguard_rt::Set;
use iced_x86::{
    Code, ConditionCode, DecoderError, DecoderOptions, FastFormatter, FlowControl,
    InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::instruction::{
    self, EQUALITY, Effect, FLAGS, Flow, Instruction, ORDER, Place, SIGN, SMALL, Values,
};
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

pub struct Decoder<'a, const DETAILED: bool> {
    image: &'a Image<'a>,
    opcodes: &'static [Opcode],
    iced: iced_x86::Decoder<'a>,
    start: u64,
    bytes: &'a [u8],
    decoded: iced_x86::Instruction,
    factory: Option<InstructionInfoFactory>,
    /// Whether the last instruction to set the flags was `and`.
    has_masked: bool,
}

impl<'a, const DETAILED: bool> Decoder<'a, DETAILED> {
    pub fn new(image: &'a Image, start: u64, bytes: &'a [u8]) -> Self {
        let iced = iced_x86::Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
        Decoder {
            image,
            opcodes: &OPCODES,
            iced,
            start,
            bytes,
            decoded: Default::default(),
            has_masked: false,
            factory: DETAILED.then(InstructionInfoFactory::new),
        }
    }

    #[cold]
    fn decode_newer(&mut self, address: u64, values: &mut Values) -> Opcode {
        let bytes = &self.bytes[(address - self.start) as usize..];
        let Some((stand_in, features)) = x86_newer::stand_in(bytes, address) else {
            let features = UNREAD.when(self.iced.last_error() != DecoderError::NoMoreBytes);
            self.decoded.set_len(1);
            return Opcode { features, ..self.opcodes[Code::INVALID as usize] };
        };
        // The stand-in does not say which registers are written.
        (self.decoded, values.known) = (stand_in, 0);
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
        let displacement = Some(decoded.memory_displacement64())
            .filter(|_| decoded.op_kinds().any(|kind| kind == OpKind::Memory));
        immediate
            .into_iter()
            .chain(displacement)
            .find(|&address| self.image.section(address).is_some())
            .unwrap_or(0)
    }

    fn memory(&self, values: &Values) -> Place {
        let (base, offset) = (self.decoded.memory_base(), self.decoded.memory_displacement64());
        match general(base).and_then(|base| values.get(base)) {
            _ if self.decoded.memory_segment() == Register::FS
                || self.decoded.memory_segment() == Register::GS =>
            {
                Place::Elsewhere
            }
            Some(place) => place.plus(offset),
            None if base == Register::RSP => Place::Stack(offset),
            None if base == Register::RIP || base == Register::None => Place::Global(offset),
            None => Place::Elsewhere,
        }
    }

    fn effect(&mut self, instruction: &mut Instruction, values: &mut Values) {
        let (decoded, memory, mut effect) = (self.decoded, self.memory(values), Effect::default());
        let Some(info) = self.factory.as_mut().map(|factory| factory.info(&decoded)) else {
            return;
        };
        let is_read =
            |access| !matches!(access, OpAccess::Write | OpAccess::None | OpAccess::NoMemAccess);
        let is_written = |access| {
            !matches!(
                access,
                OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess
            )
        };
        for used in info.used_registers() {
            effect.reads |= if is_read(used.access()) { bit(used.register()) } else { 0 };
            effect.writes |= if is_written(used.access()) { bit(used.register()) } else { 0 };
        }
        if let Some(operand) =
            (0..decoded.op_count()).find(|&operand| decoded.op_kind(operand) == OpKind::Memory)
        {
            effect.load = is_read(info.op_access(operand)).then_some(memory);
            effect.store = is_written(info.op_access(operand)).then_some(memory);
            // A table of flags may be read at any place.
            let is_table = decoded.memory_index() != Register::None
                && effect.store.is_none()
                && memory.global().is_some();
            effect.size = if is_table { 64 } else { decoded.memory_size().size().min(64) as u8 };
        }
        effect.reads |= if decoded.rflags_read() != 0 { FLAGS } else { 0 };
        effect.writes |= if decoded.rflags_modified() != 0 { FLAGS } else { 0 };
        // `(bits & wanted) == wanted`, with a mask too wide for the instruction.
        let compares_masked = self.has_masked && decoded.mnemonic() == Mnemonic::Cmp;
        effect.tests = tests(&decoded, memory) | if compares_masked { EQUALITY } else { 0 };
        self.has_masked = decoded.mnemonic() == Mnemonic::And
            || self.has_masked && effect.writes & FLAGS == 0 && instruction.flow == Flow::Next;
        effect.condition = match decoded.condition_code() {
            ConditionCode::None => 0,
            ConditionCode::e | ConditionCode::ne => EQUALITY,
            ConditionCode::s | ConditionCode::ns => SIGN,
            _ => ORDER,
        };

        let from_register = |operand| {
            general(decoded.op_register(operand)).and_then(|register| values.get(register))
        };
        let value = match (decoded.mnemonic(), decoded.op1_kind()) {
            (Mnemonic::Lea, _) => Some(memory),
            (Mnemonic::Mov, OpKind::Memory) => {
                memory.global().and_then(|slot| self.image.constant(slot)).map(Place::Global)
            }
            // The frame pointer has offsets of its own, since pushes are not counted.
            (Mnemonic::Mov, OpKind::Register) if decoded.op1_register() == Register::RSP => {
                Some(Place::Stack(if decoded.op0_register() == Register::RBP {
                    1 << 32
                } else {
                    0
                }))
            }
            (Mnemonic::Mov, OpKind::Register) => from_register(1),
            (Mnemonic::Mov, _) => decoded.try_immediate(1).ok().map(Place::Global),
            _ => None,
        };
        if matches!(instruction.flow, Flow::Call | Flow::Jump)
            && decoded.op0_kind() == OpKind::Register
        {
            effect.is_indirect = true;
            instruction.target = from_register(0).and_then(Place::global).unwrap_or(0);
        }
        if matches!(instruction.flow, Flow::Call | Flow::Jump) {
            let (arguments, clobbered) =
                if self.image.is_windows { ([1, 2, 8, 9], 0x0f07) } else { ([7, 6, 2, 1], 0x0fc7) };
            effect.arguments = arguments.map(|register| values.get(register));
            effect.writes = if instruction.flow == Flow::Call { clobbered | !0xffff } else { 0 };
        }
        values.known &= !(effect.writes as u32 & 0xffff);
        if let Some(register) = general(decoded.op0_register())
            .filter(|_| value.is_some() && decoded.op0_register() != Register::RSP)
        {
            values.set(register, value);
        }
        instruction.effect = effect;
    }
}

impl<const DETAILED: bool> instruction::Decoder for Decoder<'_, DETAILED> {
    #[inline(always)]
    fn decode(&mut self, address: u64, values: &mut Values) -> Instruction {
        if self.iced.ip() != address {
            self.iced.set_ip(address);
            let _ = self.iced.set_position((address - self.start) as usize);
        }
        self.iced.decode_out(&mut self.decoded);
        let Opcode { features, flow, is_ordinary, is_padding, is_probe } =
            match self.decoded.is_invalid() {
                true => self.decode_newer(address, values),
                false => self.opcodes[self.decoded.code() as usize],
            };
        let (length, target) = (self.decoded.len() as u8, self.address_in(flow));
        let mut instruction = Instruction {
            address,
            length,
            flow,
            target,
            features,
            is_ordinary,
            is_padding,
            is_probe,
            effect: Effect::default(),
        };
        if DETAILED {
            self.effect(&mut instruction, values);
        }
        instruction
    }
}

fn general(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

fn bit(register: Register) -> u64 {
    match general(register) {
        Some(4) => 0,
        Some(number) => 1 << number,
        None if register.is_vector_register() => 1 << (16 + register.number()),
        None => 0,
    }
}

fn tests(decoded: &iced_x86::Instruction, memory: Place) -> u8 {
    let in_memory = decoded.op0_kind() == OpKind::Memory;
    let size = if in_memory { decoded.memory_size().size() } else { decoded.op0_register().size() };
    match (decoded.mnemonic(), decoded.try_immediate(1).ok()) {
        (Mnemonic::Bt, _) | (Mnemonic::Test | Mnemonic::And, Some(_)) => EQUALITY | SIGN | ORDER,
        (Mnemonic::Test | Mnemonic::And | Mnemonic::Or | Mnemonic::Dec, _) if size <= 4 => {
            EQUALITY | SIGN
        }
        (Mnemonic::Cmp | Mnemonic::Sub, Some(0)) if size <= 4 => EQUALITY | SIGN,
        (Mnemonic::Cmp | Mnemonic::Sub, Some(..=SMALL)) if size <= 4 => EQUALITY | ORDER,
        (Mnemonic::Cmp, Some(_)) if size <= 4 => EQUALITY,
        // An enum's tag may be as wide as its fields.
        (Mnemonic::Cmp, Some(..=SMALL)) if in_memory && !matches!(memory, Place::Stack(_)) => {
            EQUALITY
        }
        _ => 0,
    }
}

pub fn describe(image: &Image, address: u64) -> (Instruction, String) {
    let (mut decoder, mut text) =
        (Decoder::<false>::new(image, address, image.bytes(address)), String::new());
    let instruction = instruction::Decoder::decode(&mut decoder, address, &mut Values::default());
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
