//! A loaded file, with the places in it that get a breakpoint.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cpuguard_rt::{Arch, Set};
use object::{Object, ObjectSection, SectionKind};

use crate::analysis::sites;
use crate::base::UNREAD;
use crate::binary::image;
use crate::rehearsal::cache;
use crate::rehearsal::models::Model;
use crate::rehearsal::place::Loaded;

/// Offsets are into the file.
#[derive(Clone, Copy)]
pub struct Site {
    pub offset: u32,
    pub function: u32,
    /// A position in the file's sets of features.
    needs: u16,
    /// The byte that a breakpoint replaces.
    pub byte: u8,
    /// It is `xgetbv`, and not `cpuid`.
    pub is_xgetbv: bool,
}

/// `sites` are by offset.
pub fn within(sites: &[Site], offsets: Range<u64>) -> &[Site] {
    let before = |offset| sites.partition_point(|site| u64::from(site.offset) < offset);
    &sites[before(offsets.start)..before(offsets.end)]
}

pub struct Code {
    pub file: Arc<Loaded>,
    copy: OnceCell<Arc<Loaded>>,
    /// By offset.
    sites: Vec<Site>,
    needs: Vec<Set>,
    /// For each function, what it has been seen to need. That takes no more breakpoints.
    seen: RefCell<HashMap<u32, Set>>,
}

/// The files that have been read, by what tells that one is still the same.
#[derive(Default)]
pub struct Files(HashMap<([u64; 3], [i64; 2]), Rc<Code>>);

impl Files {
    /// `link` opens the very file that a task has, even if its path is gone.
    pub fn read(&mut self, link: &Path, model: &Model) -> Result<Rc<Code>> {
        let it = link.metadata()?;
        ensure!(it.is_file(), "it is not a regular file");
        let stamp = ([it.dev(), it.ino(), it.len()], [it.ctime(), it.ctime_nsec()]);
        if let Some(code) = self.0.get(&stamp) {
            return Ok(code.clone());
        }
        let code = Rc::new(Code::new(Loaded::new(real_path(link), &File::open(link)?)?, model)?);
        self.0.insert(stamp, code.clone());
        Ok(code)
    }
}

pub fn real_path(link: &Path) -> PathBuf {
    link.read_link().unwrap_or_else(|_| link.to_owned())
}

impl Code {
    fn new(file: Loaded, model: &Model) -> Result<Code> {
        let table = model.arch.table();
        let above = (table.all() - model.features - table.invisible) | UNREAD;
        let question = format!("sites {:?}", Vec::from_iter(above.rows()));
        let entry = cache::get_or_make(file.input.bytes(), &question, || find(&file, above))?;
        let (needs, sites) = decode(&entry).unwrap_or_default();
        Ok(Code {
            file: Arc::new(file),
            copy: OnceCell::new(),
            sites,
            needs,
            seen: RefCell::default(),
        })
    }

    /// The file as it is now. Places are named after the run, when it may have been written over.
    pub fn kept(&self) -> Arc<Loaded> {
        let copy = || self.file.copy().map_or_else(|_| self.file.clone(), Arc::new);
        self.copy.get_or_init(copy).clone()
    }

    pub fn sites(&self, offsets: Range<u64>) -> &[Site] {
        within(&self.sites, offsets)
    }

    /// Those of the function that holds `site`.
    pub fn neighbours(&self, site: Site) -> &[Site] {
        let start = self.sites.partition_point(|it| it.function < site.function);
        &self.sites[start..self.sites.partition_point(|it| it.function <= site.function)]
    }

    /// A probe needs nothing.
    pub fn needs(&self, site: Site) -> Set {
        self.needs[usize::from(site.needs)]
    }

    /// Returns whether it is news that the site's function needs `features`.
    pub fn note(&self, site: Site, features: Set) -> bool {
        let mut seen = self.seen.borrow_mut();
        let known = seen.entry(site.function).or_default();
        !std::mem::replace(known, *known | features).contains(features)
    }

    pub fn wants_breakpoint(&self, site: Site) -> bool {
        let (needs, seen) = (self.needs(site), self.seen.borrow());
        needs.is_empty() || !seen.get(&site.function).is_some_and(|seen| seen.contains(needs))
    }
}

/// The number of sets, each set's rows as 16 bytes of bits, and then 12 bytes for each site.
fn find(file: &Loaded, above: Set) -> Result<Vec<u8>> {
    let binary = file.binary()?;
    ensure!(image::architecture(&binary.file) == Some(Arch::X86_64), "it is not for x86-64");
    let kinds = Vec::from_iter(binary.file.sections().map(|section| section.kind()));
    if !kinds.is_empty() && !kinds.contains(&SectionKind::Text) {
        return Ok(Vec::new());
    }
    let (image, mut needs, mut bytes) = (image::read(&binary.file)?, Vec::new(), Vec::new());
    for site in sites::find(&binary.name, &image, above) {
        let (Some(offset), Some(function), [byte, rest @ ..]) =
            (file.offset(site.address), file.offset(site.function), image.bytes(site.address))
        else {
            continue;
        };
        let position = needs.iter().position(|&it| it == site.features).unwrap_or_else(|| {
            needs.push(site.features);
            needs.len() - 1
        });
        // A probe may have prefixes. It is met at its opcode, so that its length is known.
        let skipped = match site.features.is_empty() && *byte != 0x0f {
            true => rest.iter().position(|&it| it == 0x0f).map_or(0, |at| at + 1),
            false => 0,
        };
        let opcode = &image.bytes(site.address)[skipped..];
        bytes.extend((offset as u32 + skipped as u32).to_le_bytes());
        bytes.extend((function as u32).to_le_bytes());
        bytes.extend((position as u16).to_le_bytes());
        bytes.extend([opcode[0], opcode.starts_with(&[0x0f, 0x01, 0xd0]).into()]);
    }
    let bits = |set: &Set| set.0.to_le_bytes();
    let count = (needs.len() as u16).to_le_bytes();
    bytes.splice(..0, Vec::from_iter(count.into_iter().chain(needs.iter().flat_map(bits))));
    Ok(bytes)
}

fn decode(entry: &[u8]) -> Option<(Vec<Set>, Vec<Site>)> {
    let (count, rest) = entry.split_first_chunk()?;
    let (needs, sites) = rest.split_at_checked(16 * usize::from(u16::from_le_bytes(*count)))?;
    let set = |bits: &[u8; 16]| Set(u128::from_le_bytes(*bits));
    let site = |it: &[u8; 12]| Site {
        offset: u32::from_le_bytes([it[0], it[1], it[2], it[3]]),
        function: u32::from_le_bytes([it[4], it[5], it[6], it[7]]),
        needs: u16::from_le_bytes([it[8], it[9]]),
        byte: it[10],
        is_xgetbv: it[11] != 0,
    };
    let mut sites = Vec::from_iter(sites.as_chunks().0.iter().map(site));
    sites.sort_by_key(|site| site.offset);
    Some((needs.as_chunks().0.iter().map(set).collect(), sites))
}
