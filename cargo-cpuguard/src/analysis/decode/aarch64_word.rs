//! The fields of an AArch64 instruction (Arm ARM, "A64 instruction set encoding").

pub const AT_HWCAP: u64 = 16;
pub const AT_HWCAP2: u64 = 26;

#[derive(Clone, Copy)]
pub struct Word(pub u32);

pub enum Group {
    /// Branches, exceptions and system instructions.
    Control,
    Immediate,
    Registers,
    Memory,
    /// Floating point and Advanced SIMD.
    Vector,
    Other,
}

/// A load or a store, of one register or a pair.
pub struct Access {
    pub is_vector: bool,
    pub is_pair: bool,
    pub is_literal: bool,
    pub loads: bool,
    /// The logarithm of each register's size.
    pub scale: u64,
    /// From the base, or for a literal from the instruction.
    pub offset: u64,
    /// What is added to the base register.
    pub advance: Option<u64>,
}

impl Word {
    /// Zero, which is no instruction, beyond the end.
    pub fn at(bytes: &[u8], offset: u64) -> Word {
        let bytes = bytes.get(offset as usize..).and_then(<[u8]>::first_chunk);
        Word(bytes.map_or(0, |bytes| u32::from_le_bytes(*bytes)))
    }

    pub fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    pub fn has(self, bit: u32) -> bool {
        self.0 >> bit & 1 != 0
    }

    pub fn field(self, low: u32, width: u32) -> u64 {
        u64::from(self.0 >> low & ((1 << width) - 1))
    }

    pub fn signed(self, low: u32, width: u32) -> u64 {
        i64::from((self.0 << (32 - low - width)) as i32 >> (32 - width)) as u64
    }

    pub fn register(self, low: u32) -> usize {
        self.field(low, 5) as usize
    }

    pub fn group(self) -> Group {
        match self.field(25, 4) {
            0b1010 | 0b1011 => Group::Control,
            0b1000 | 0b1001 => Group::Immediate,
            0b0101 | 0b1101 => Group::Registers,
            0b0111 | 0b1111 => Group::Vector,
            group if group & 0b0101 == 0b0100 => Group::Memory,
            _ => Group::Other,
        }
    }

    /// What `adr` or `adrp` at `address` gives.
    pub fn relative_address(self, address: u64) -> Option<u64> {
        let offset = self.signed(5, 19) << 2 | self.field(29, 2);
        self.is(0x1f00_0000, 0x1000_0000).then(|| match self.has(31) {
            true => (address & !0xfff).wrapping_add(offset << 12),
            false => address.wrapping_add(offset),
        })
    }

    /// The number of an `add` or `sub` that holds one.
    pub fn addend(self) -> Option<u64> {
        self.is(0x1f80_0000, 0x1100_0000).then(|| self.field(10, 12) << (12 * self.field(22, 1)))
    }

    /// `mrs` of an ID register, which Linux emulates.
    pub fn reads_id_register(self) -> bool {
        self.is(0xffff_f000, 0xd538_0000)
    }

    pub fn access(self) -> Access {
        let (is_vector, is_pair, is_literal) =
            (self.has(26), self.is(0x3800_0000, 0x2800_0000), self.is(0x3b00_0000, 0x1800_0000));
        let scale = match () {
            _ if (is_pair || is_literal) && is_vector => 2 + self.field(30, 2),
            _ if is_pair => 2 + self.field(31, 1),
            _ if is_literal => 2 + self.field(30, 1),
            _ if is_vector && self.has(23) => 4,
            _ => self.field(30, 2),
        };
        let (offset, indexing) = match () {
            _ if is_literal => (self.signed(5, 19) << 2, 0),
            _ if self.is(0x3b00_0000, 0x3900_0000) => (self.field(10, 12) << scale, 0),
            _ if is_pair => (self.signed(15, 7) << scale, self.field(23, 2)),
            _ if self.is(0x3b20_0000, 0x3800_0000) => (self.signed(12, 9), self.field(10, 2)),
            _ => (0, 0),
        };
        let has_signed_forms = self.is(0x3c00_0000, 0x3800_0000);
        Access {
            is_vector,
            is_pair,
            is_literal,
            loads: is_literal || self.field(22, if has_signed_forms { 2 } else { 1 }) != 0,
            scale,
            offset: if indexing == 1 { 0 } else { offset },
            advance: (indexing & 1 != 0).then_some(offset),
        }
    }
}

/// Go goes through the auxiliary vector itself. If the instruction at `offset` stores the value of
/// `AT_HWCAP` or `AT_HWCAP2` in a variable, this gives which. It follows `cmp`, `b.ne` and `adrp`,
/// and in older versions `add`.
pub fn stored_auxiliary_key(bytes: &[u8], offset: u64) -> Option<u64> {
    let before = |words: u64| Word::at(bytes, offset.wrapping_sub(4 * words));
    let adrp = (1..=2).find(|&words| {
        before(0).is(0xffc0_0000, 0xf900_0000) && before(words).is(0x9f00_0000, 0x9000_0000)
    })?;
    let compare = before(adrp + 2);
    let is_test =
        before(adrp + 1).is(0xff00_001f, 0x5400_0001) && compare.is(0xffc0_001f, 0xf100_001f);
    compare.addend().filter(|key| is_test && [AT_HWCAP, AT_HWCAP2].contains(key))
}
