//! The code that one process has mapped, and the breakpoints in it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::Rc;

use super::code::{Code, Site, within};
use crate::rehearsal::place::Place;

const BREAKPOINT: u8 = 0xcc;
const PAGE: u32 = 4096;

#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub code: Rc<Code>,
}

/// Threads share one. A fork gets a copy, as it does of the breakpoints.
#[derive(Clone, Default)]
pub struct Space {
    pub program: PathBuf,
    /// To the baseline.
    pub is_held: bool,
    /// Its program, if the guard of that does not accept the CPU.
    pub refusing: Option<Rc<Code>>,
    /// The programs that fell back, and so led to this one.
    pub chain: Vec<PathBuf>,
    /// How often it has made memory executable that holds no file.
    pub generated: u32,
    /// Later ones lie over earlier ones.
    mappings: Vec<Mapping>,
}

impl Space {
    pub fn add(&mut self, new: Mapping) {
        let Range { start, end } = new.addresses;
        self.mappings.retain(|it| it.addresses.start < start || end < it.addresses.end);
        self.mappings.push(new);
    }

    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        self.mappings.iter().rfind(|mapping| mapping.addresses.contains(&address))
    }

    pub fn place(&self, address: u64) -> Option<Place> {
        let mapping = self.mapping(address)?;
        let file = mapping.code.kept();
        Some(Place { address: file.address(mapping.offset_of(address))?, file })
    }

    pub fn name(&self) -> String {
        self.program.file_name().unwrap_or_default().display().to_string()
    }
}

impl Mapping {
    fn offset_of(&self, address: u64) -> u64 {
        self.offset + (address - self.addresses.start)
    }

    fn offsets(&self) -> Range<u64> {
        self.offset..self.offset_of(self.addresses.end)
    }

    pub fn site(&self, address: u64) -> Option<Site> {
        let offset = self.offset_of(address);
        self.code.sites(offset..offset + 1).first().copied()
    }

    pub fn sites(&self) -> &[Site] {
        self.code.sites(self.offsets())
    }

    /// Gives each of `sites` a breakpoint if it `wants` one, and else its own byte back.
    pub fn update(
        &self,
        memory: &File,
        sites: &[Site],
        wants: impl Fn(Site) -> bool,
    ) -> io::Result<()> {
        let sites = within(sites, self.offsets());
        // A page that is written becomes the process's own copy, so those between are left alone.
        let are_together = |first: &Site, second: &Site| {
            second.offset / PAGE <= first.offset / PAGE + 1
                && (first.offset ^ second.offset) < 1 << 18
        };
        let mut bytes = Vec::new();
        for run in sites.chunk_by(are_together) {
            let (first, last) = (run[0].offset, run[run.len() - 1].offset);
            let address = self.addresses.start + (u64::from(first) - self.offset);
            bytes.resize((last - first) as usize + 1, 0);
            memory.read_exact_at(&mut bytes, address)?;
            for &site in run {
                // Any other byte is the program's own change, which must stay.
                let byte = &mut bytes[(site.offset - first) as usize];
                if [site.byte, BREAKPOINT].contains(byte) {
                    *byte = if wants(site) { BREAKPOINT } else { site.byte };
                }
            }
            memory.write_all_at(&bytes, address)?;
        }
        Ok(())
    }
}
