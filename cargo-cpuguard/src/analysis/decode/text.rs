//! Programs written as text, for tests of the analysis.
//!
//! A line holds statements, with `;` between them. Registers are `r0` to `r15`, with x86-64's
//! numbers and System V's convention, and `sp`.
//!
//! | Statement | Meaning |
//! |---|---|
//! | `fn name`, `name:` | Starts a function, or is a label. `main` is the entry point |
//! | `export name`, `init name` | Makes a function a root |
//! | `var name`, `table name a b` | A variable, or addresses in read-only data |
//! | `mov`, `add`, `and`, `or`, `shl`, `shr`, `cmp`, `test` | On a register and a register, number or `&name` |
//! | `load r0 base offset`, `store r0 base offset` | Four bytes. `load8` and `store8` take eight |
//! | `seteq r0`, `setne r0`, `movne r0 r1` | By the flags |
//! | `jeq`, `jne`, `jmp`, `call`, `ret` | A name that is not defined is an import |
//! | `cpuid` | As on x86 |
//! | `use avx2`, `move avx` | Computes with a feature, or only moves data with it |
//! | `rust` | Refers to a place in a `.rs` file, as code that can panic does |

use std::collections::HashMap;
use std::ops::Range;

use cpuguard_rt::Arch;

use super::instruction::{Code, Flow, Instruction};
use super::step::{
    Condition, FLAGS, Operand, Operator, Probe, SCRATCH, STACK_POINTER, Step, Steps,
};
use crate::binary::image::{Export, Image, Section, Tables};

const CODE: u64 = 0x10_0000;
const CONSTANTS: u64 = 0x80_0000;
const VARIABLES: u64 = 0x90_0000;
const SLOTS: u64 = 0xa0_0000;
/// Between variables and tables.
const SPACING: u64 = 0x1000;
/// A `Location`, and then its path.
const LOCATION: &[u8] = b"\0\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0a.rs";
static ZEROS: [u8; 0x10_0000] = [0; 0x10_0000];

pub struct Text<'a> {
    pub image: Image<'a>,
    pub names: HashMap<&'a str, u64>,
    /// Each instruction is one byte long.
    code: Vec<(Instruction, Vec<Step>)>,
}

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Text<'a> {
        let statements = text.split([';', '\n']).map(|it| Vec::from_iter(it.split_whitespace()));
        let statements = Vec::from_iter(statements.filter(|words| !words.is_empty()));
        let is_code = |words: &[&str]| {
            !["fn", "var", "table", "export", "init"].contains(&words[0])
                && !words[0].ends_with(':')
        };
        let (mut names, mut end, mut starts) = (HashMap::new(), CODE, Vec::new());
        let mut data = (1..).map(|count| count * SPACING);
        for words in &statements {
            match words[..] {
                ["fn", name] => starts.push(*names.entry(name).or_insert(end)),
                ["var", name] => _ = names.insert(name, VARIABLES + data.next().unwrap()),
                ["table", name, ..] => _ = names.insert(name, CONSTANTS + data.next().unwrap()),
                [label] if label.ends_with(':') => _ = names.insert(&label[..label.len() - 1], end),
                _ => end += u64::from(is_code(words)),
            }
        }
        starts.push(end);
        let mut tables = Tables {
            bounds: starts.windows(2).map(|pair| pair[0]..pair[1]).collect(),
            pointers: vec![(CONSTANTS, CONSTANTS + 16)],
            entries: Vec::from_iter(names.get("main").map(|_| (end, "entry point"))),
            is_library: !names.contains_key("main"),
            ..Tables::default()
        };
        for words in &statements {
            match words[..] {
                ["export", name] => tables
                    .exports
                    .push(Export { address: names[name], name: name.as_bytes().into() }),
                ["init", name] => tables.entries.push((names[name], "initialiser")),
                ["table", name, ref rows @ ..] => tables
                    .pointers
                    .extend((names[name]..).step_by(8).zip(rows.iter().map(|row| names[row]))),
                ["call", name] if !names.contains_key(name) && register(name).is_none() => {
                    let slot = SLOTS + 8 * tables.imports.len() as u64;
                    tables.imports.insert(slot, name.as_bytes());
                    names.insert(name, slot);
                }
                _ => {}
            }
        }
        let start = [vec!["call", "main"], vec!["ret"]].into_iter().filter(|_| !tables.is_library);
        let code = statements.iter().filter(|words| is_code(words)).cloned().chain(start);
        let code = Vec::from_iter(
            code.zip(CODE..).map(|(words, address)| assemble(&words, address, &names)),
        );
        tables.bounds.extend((!tables.is_library).then_some(end..end + 2));

        let section = |name, start: u64, bytes: &'a [u8]| Section {
            name,
            range: start..start + ZEROS.len() as u64,
            bytes,
            is_code: start == CODE,
            has_state: start != CODE,
            is_variable: start == VARIABLES,
        };
        let sections = vec![
            section(".text", CODE, &ZEROS),
            section(".data.rel.ro", CONSTANTS, LOCATION),
            section(".bss", VARIABLES, &[]),
            section(".got", SLOTS, &[]),
        ];
        Text { image: Image::new(Arch::X86_64, false, sections).with_tables(tables), names, code }
    }
}

fn register(word: &str) -> Option<u8> {
    word.strip_prefix('r')
        .and_then(|it| it.parse().ok())
        .or((word == "sp").then_some(STACK_POINTER))
}

fn assemble(words: &[&str], address: u64, names: &HashMap<&str, u64>) -> (Instruction, Vec<Step>) {
    let operand = |at: usize| match (register(words[at]), words[at].strip_prefix("0x")) {
        (Some(register), _) => Operand::Register(register),
        (_, Some(digits)) => Operand::Number(u64::from_str_radix(digits, 16).unwrap()),
        _ => match words[at].parse::<i64>() {
            Ok(number) => Operand::Number(number as u64),
            Err(_) => Operand::Address(names[words[at].trim_start_matches('&')]),
        },
    };
    let first = || register(words[1]).unwrap();
    let offset = || words.get(3).map_or(0, |it| it.parse::<i64>().unwrap() as u64);
    let size = if words[0].ends_with('8') { 8 } else { 4 };
    let compute = |to, operator, size| Step::Compute {
        to,
        operator,
        left: operand(1),
        right: operand(2),
        size,
    };
    let holds = |to| Step::Holds {
        to,
        flags: FLAGS,
        condition: Condition::Equal,
        is_opposite: words[0].ends_with("ne"),
    };
    let scratch = SCRATCH[0];
    let mut it =
        Instruction { address, length: 1, is_probe: words[0] == "cpuid", ..Instruction::default() };
    let steps = match words[0] {
        "use" | "move" => {
            it.features = Arch::X86_64.table().feature(words[1].as_bytes()).unwrap();
            it.is_ordinary = words[0] == "move";
            return (it, Vec::new());
        }
        "rust" => return (Instruction { target: CONSTANTS, ..it }, Vec::new()),
        "ret" => return (Instruction { flow: Flow::Return, ..it }, Vec::new()),
        "cpuid" => vec![Step::Ask(Probe::Cpuid)],
        "mov" => vec![Step::Copy { to: first(), from: operand(2), size: 8 }],
        "add" => vec![compute(first(), Operator::Add, 8)],
        "and" => vec![compute(first(), Operator::And, 4)],
        "or" => vec![compute(first(), Operator::Or, 4)],
        "shl" => vec![compute(first(), Operator::ShiftLeft, 4)],
        "shr" => vec![compute(first(), Operator::ShiftRight, 4)],
        "cmp" => vec![compute(FLAGS, Operator::Compare, 4)],
        "test" => vec![compute(FLAGS, Operator::Test, 4)],
        "load" | "load8" => {
            vec![Step::Load { to: first(), base: operand(2), offset: offset(), size }]
        }
        "store" | "store8" => {
            vec![Step::Store { from: operand(1), base: operand(2), offset: offset(), size }]
        }
        "seteq" | "setne" => vec![holds(first())],
        "movne" => vec![
            holds(scratch),
            Step::Select { to: first(), test: scratch, yes: operand(2), no: operand(1), size: 8 },
        ],
        "jeq" | "jne" => vec![holds(scratch), Step::If(scratch)],
        "jmp" | "call" => match operand(1) {
            slot @ Operand::Address(SLOTS..) => {
                vec![
                    Step::Load { to: scratch, base: slot, offset: 0, size: 8 },
                    Step::Go(Operand::Register(scratch)),
                ]
            }
            target => vec![Step::Go(target)],
        },
        other => panic!("no statement is called {other}"),
    };
    it.flow = match words[0] {
        "jeq" | "jne" => Flow::Branch,
        "jmp" => Flow::Jump,
        "call" => Flow::Call,
        _ => Flow::Next,
    };
    let address =
        |at| if let Operand::Address(address) = operand(at) { Some(address) } else { None };
    (Instruction { target: (1..words.len()).find_map(address).unwrap_or(0), ..it }, steps)
}

impl Code for Text<'_> {
    fn follow(&self, range: Range<u64>, _: bool, mut visit: impl FnMut(&Instruction)) {
        range
            .filter_map(|address| self.code.get((address - CODE) as usize))
            .for_each(|it| visit(&it.0));
    }

    fn read(&self, range: Range<u64>, _: bool) -> (Vec<Instruction>, Steps) {
        let (code, mut steps) = (
            &self.code[(range.start - CODE) as usize..(range.end - CODE) as usize],
            Steps::default(),
        );
        for (_, own) in code {
            own.iter().for_each(|step| steps.push(*step));
            steps.end_instruction();
        }
        (code.iter().map(|it| it.0).collect(), steps)
    }
}
