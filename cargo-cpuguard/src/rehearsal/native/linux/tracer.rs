//! Handles each stop of each of the command's tasks.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc::Sender;

use anyhow::{Result, ensure};
use cpuguard_rt::feature::x86;
use cpuguard_rt::guard::EXIT_CODE;
use nix::libc::{self, user_regs_struct};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::code::{Code, Files, Site, real_path};
use super::cpu::Cpu;
use super::maps::{self, Listed};
use super::space::{Mapping, Space};
use super::task::{Event, Resume, Task, Tasks, next_event};
use super::{build_tools, stack};
use crate::rehearsal::models::Model;
use crate::rehearsal::native::request::Answers;
use crate::rehearsal::outcome::{Ending, Fault, Outcome, Unseen, Violation};

/// How often a process may generate code before no file is looked for behind that. JIT compilers
/// do it all the time, and a list of mappings is slow to get.
const LOOKUP_BUDGET: u32 = 16;

/// About the command's first process.
pub enum News {
    /// By which signal, if it is.
    Suspended(Option<i32>),
    HasEnded,
}

pub struct Tracer<'a> {
    first: Task,
    has_started: bool,
    tasks: &'a Tasks,
    spaces: HashMap<Task, Rc<RefCell<Space>>>,
    /// New tasks that have stopped before their makers told of them, and how each is to go on.
    unclaimed: HashMap<Task, Resume>,
    model: &'a Model,
    /// Without one, the real CPU answers.
    cpu: Option<Cpu>,
    files: Files,
    build_tools: BTreeSet<&'static str>,
    /// The last illegal instruction, which a handler may yet survive.
    fault: Option<Fault>,
    outcome: Outcome,
    news: Sender<News>,
}

/// The CPUs that a task may run on.
fn cores(task: Pid) -> impl DoubleEndedIterator<Item = u32> {
    let set = sched_getaffinity(task).unwrap_or_default();
    (0..CpuSet::count()).filter(move |&it| set.is_set(it) == Ok(true)).map(|it| it as u32)
}

impl<'a> Tracer<'a> {
    pub fn new(
        first: Task,
        tasks: &'a Tasks,
        model: &'a Model,
        answers: Answers,
        news: Sender<News>,
    ) -> Tracer<'a> {
        tasks.add(first);
        let cores = cores(first.0).next_back().map_or(1, |last| last + 1);
        Tracer {
            first,
            has_started: false,
            tasks,
            spaces: HashMap::from([(first, Rc::default())]),
            unclaimed: HashMap::new(),
            model,
            cpu: (answers == Answers::Model).then(|| Cpu::new(model.features, cores)),
            files: Files::default(),
            build_tools: BTreeSet::new(),
            fault: None,
            outcome: Outcome::default(),
            news,
        }
    }

    pub fn run(mut self) -> Result<Outcome> {
        while let Some((task, event)) = next_event()? {
            match event {
                Event::Exited(code) => self.end(task, Ending::Exited(code)),
                Event::Killed(signal) => self.end(task, Ending::Signalled(signal)),
                Event::Ready | Event::Suspended(_) => self.stopped(task, event),
                // A request fails only for a task that has just been killed.
                event => task.resume(self.handle(task, event).unwrap_or(Resume::Run(0))),
            }
        }
        ensure!(
            self.has_started || self.outcome.ending != Ending::Exited(127),
            "the command did not start"
        );
        let tools = Vec::from_iter(self.build_tools).join(", ");
        self.outcome.unseen.extend((!tools.is_empty()).then_some(Unseen::BuildTools(tools)));
        Ok(self.outcome)
    }

    /// Each task's first stop is one of these.
    fn stopped(&mut self, task: Task, event: Event) {
        let signal = if let Event::Suspended(signal) = event { Some(signal) } else { None };
        if task == self.first {
            let _ = self.news.send(News::Suspended(signal));
        }
        self.tasks.add(task);
        let how = if signal.is_some() { Resume::WhenContinued } else { Resume::Run(0) };
        if self.spaces.contains_key(&task) {
            task.resume(how);
        } else {
            self.unclaimed.insert(task, how);
        }
    }

    fn handle(&mut self, task: Task, event: Event) -> nix::Result<Resume> {
        let space = self.spaces.entry(task).or_default().clone();
        match event {
            Event::Signal(libc::SIGTRAP) => return self.trap(task, &space.borrow()),
            Event::Signal(libc::SIGILL) if ptrace::getsiginfo(task.0)?.si_code > 0 => {
                let place = space.borrow().place(ptrace::getregs(task.0)?.rip);
                self.fault = Some(place.map_or(Fault::OutsideAnyFile, Fault::At));
                return Ok(Resume::Run(libc::SIGILL));
            }
            Event::Signal(signal) => {
                let _ = keep_waiting(task);
                return Ok(Resume::Run(signal));
            }
            Event::Calls if space.borrow().is_held => {
                return self.call(task, &mut space.borrow_mut());
            }
            Event::Returned => self.mapped(task, &mut space.borrow_mut())?,
            Event::Forked | Event::Cloned => {
                let new = Task(Pid::from_raw(ptrace::getevent(task.0)? as i32));
                let is_thread = || new.relatives().is_some_and(|[process, _]| process != new);
                self.adopt(new, &space, matches!(event, Event::Cloned) && is_thread());
            }
            Event::Executed => {
                // A thread that calls `exec` takes the number of its process.
                let former = Task(Pid::from_raw(ptrace::getevent(task.0)? as i32));
                if former != task {
                    self.spaces.remove(&former);
                    self.tasks.remove(former);
                }
                let new = self.executed(task, &space.borrow());
                self.spaces.insert(task, Rc::new(RefCell::new(new)));
            }
            _ => {}
        }
        Ok(Resume::Run(0))
    }

    fn adopt(&mut self, new: Task, makers: &Rc<RefCell<Space>>, is_thread: bool) {
        let space = if is_thread { makers.clone() } else { Rc::new(makers.as_ref().clone()) };
        self.spaces.insert(new, space);
        self.unclaimed.remove(&new).into_iter().for_each(|how| new.resume(how));
    }

    fn end(&mut self, task: Task, ending: Ending) {
        let was_cut_off = self.tasks.remove(task);
        self.unclaimed.remove(&task);
        let Some(space) = self.spaces.remove(&task) else { return };
        // One that is killed as it forks tells of nothing. Its child is then no longer its own.
        for orphan in Vec::from_iter(self.unclaimed.keys().copied()) {
            let relatives = orphan.relatives().into_iter().flatten();
            if !relatives.into_iter().any(|it| self.spaces.contains_key(&it)) {
                self.adopt(orphan, &space, false);
            }
        }
        let (space, outcome) = (space.borrow(), &mut self.outcome);
        if let (Some(code), Ending::Exited(EXIT_CODE)) = (&space.refusing, ending) {
            outcome.refusal = Some(self.model.missing(code.file.required));
            outcome.has_cycle |= space.chain.contains(&space.program);
        }
        if task == self.first {
            outcome.ending = ending;
            outcome.fault = self.fault.take().filter(|_| ending == Ending::Signalled(libc::SIGILL));
            let _ = self.news.send(News::HasEnded);
        } else if was_cut_off && space.is_held {
            outcome.unseen.insert(Unseen::LeftRunning(space.name()));
        }
    }

    fn executed(&mut self, task: Task, former: &Space) -> Space {
        let mut space = Space::default();
        space.program = task.program();
        if former.refusing.as_ref().is_some_and(|code| code.file.has_fallback) {
            space.chain = former.chain.iter().chain([&former.program]).cloned().collect();
            self.outcome.fallback = Some(space.program.clone());
        }
        // The user may well rehearse a compiler of their own.
        let is_named = !std::mem::replace(&mut self.has_started, true);
        let tool = build_tools::name(&space.program);
        let tool = tool.filter(|&tool| !is_named || ["cargo", "rustup"].contains(&tool));
        self.build_tools.extend(tool);
        space.is_held = tool.is_none();
        if space.is_held {
            // The kernel has mapped the program and its loader.
            self.load_listed(task, &mut space, |it| it.is_executable);
        }
        space
    }

    /// Loads those of a task's mappings of files that are `wanted`. Returns whether there are any.
    fn load_listed(
        &mut self,
        task: Task,
        space: &mut Space,
        wanted: impl Fn(&Listed) -> bool,
    ) -> bool {
        let listed = maps::read(task).map(|all| Vec::from_iter(all.into_iter().filter(wanted)));
        let listed = listed.unwrap_or_else(|error| {
            self.note_failure(task, &space.program, Err(error.into()));
            Vec::new()
        });
        for Listed { addresses, offset, link, .. } in &listed {
            let result = self.load(task, space, link, addresses.clone(), *offset).map(|code| {
                let refuses = !self.model.missing(code.file.required).is_empty();
                if refuses && *link == task.path("exe") {
                    space.refusing = Some(code);
                }
            });
            self.note_failure(task, link, result);
        }
        !listed.is_empty()
    }

    fn call(&mut self, task: Task, space: &mut Space) -> nix::Result<Resume> {
        let it = ptrace::getregs(task.0)?;
        let is_private_file = it.r10 as i32 & (libc::MAP_SHARED | libc::MAP_ANONYMOUS) == 0;
        let is_generated = match it.orig_rax as i64 {
            libc::SYS_mmap if is_private_file => return Ok(Resume::UntilReturn),
            libc::SYS_mmap => true,
            libc::SYS_ptrace => {
                self.outcome.unseen.insert(Unseen::Tracing(space.name()));
                false
            }
            _ if space.mapping(it.rdi).is_some() => false,
            // A loader of the program's own may map a file first, and make it executable then.
            _ if space.generated < LOOKUP_BUDGET => {
                !self.load_listed(task, space, |listed| listed.addresses.contains(&it.rdi))
            }
            _ => true,
        };
        if is_generated {
            space.generated += 1;
            self.outcome.unseen.insert(Unseen::GeneratedCode(space.name()));
        }
        Ok(Resume::Run(0))
    }

    fn mapped(&mut self, task: Task, space: &mut Space) -> nix::Result<()> {
        let it = ptrace::getregs(task.0)?;
        if (it.rax as i64) < 0 {
            return Ok(());
        }
        let link = task.path(&format!("fd/{}", it.r8 as i32));
        let addresses = it.rax..it.rax + it.rsi.next_multiple_of(4096);
        let result = self.load(task, space, &link, addresses, it.r9).map(|code| {
            let missing = self.model.missing(code.file.required);
            self.outcome.refusal =
                (!missing.is_empty()).then_some(missing).or(self.outcome.refusal);
        });
        self.note_failure(task, &link, result);
        Ok(())
    }

    fn load(
        &mut self,
        task: Task,
        space: &mut Space,
        link: &Path,
        addresses: Range<u64>,
        offset: u64,
    ) -> Result<Rc<Code>> {
        let code = self.files.read(link, self.model)?;
        self.outcome.required |= code.file.required;
        self.outcome.loaded.insert(code.file.path.clone());
        let mapping = Mapping { addresses, offset, code: code.clone() };
        space.add(mapping.clone());
        if !mapping.sites().is_empty() {
            mapping.update(&task.memory()?, mapping.sites(), |site| code.wants_breakpoint(site))?;
        }
        Ok(code)
    }

    fn note_failure(&mut self, task: Task, link: &Path, result: Result<()>) {
        let is_alive = || ptrace::getevent(task.0).is_ok();
        if let Some(error) = result.err().filter(|_| is_alive()) {
            let file = real_path(link).display().to_string();
            self.outcome.unseen.insert(Unseen::Unreadable(file, format!("{error:#}")));
        }
    }

    fn trap(&mut self, task: Task, space: &Space) -> nix::Result<Resume> {
        let mut registers = ptrace::getregs(task.0)?;
        registers.rip = registers.rip.wrapping_sub(1);
        let mapping = space.mapping(registers.rip);
        let Some((mapping, site)) = mapping.and_then(|it| Some((it, it.site(registers.rip)?)))
        else {
            return Ok(Resume::Run(libc::SIGTRAP));
        };
        let (code, needs) = (&mapping.code, mapping.code.needs(site));
        if let Some(cpu) = self.cpu.as_ref().filter(|_| needs.is_empty()) {
            if site.is_xgetbv && !cpu.has_xgetbv() && code.note(site, x86::XSAVE) {
                self.record(task, space, &registers);
            }
            self.answer(task, site, &mut registers);
        } else if ptrace::getsiginfo(task.0)?.si_code != libc::SI_KERNEL {
            // It was sent, and only happened to come right after an instruction of one byte.
            return Ok(Resume::Run(libc::SIGTRAP));
        } else {
            if code.note(site, needs) && self.cpu.is_some() {
                self.record(task, space, &registers);
            }
            let wants = |it| code.wants_breakpoint(it) && self.cpu.is_some();
            let update = |memory| mapping.update(&memory, code.neighbours(site), wants);
            if task.memory().and_then(update).is_err() {
                // The process has locked its memory, so it gets what the older CPU would give.
                return ptrace::setregs(task.0, registers).map(|()| Resume::Run(libc::SIGILL));
            }
        }
        ptrace::setregs(task.0, registers).map(|()| Resume::Run(0))
    }

    fn answer(&mut self, task: Task, site: Site, it: &mut user_regs_struct) {
        let Some(cpu) = &mut self.cpu else { return };
        if site.is_xgetbv {
            (it.rax, it.rdx, it.rip) = (cpu.xcr0().into(), 0, it.rip + 3);
        } else {
            let core = || cores(task.0).next().unwrap_or(0);
            [it.rax, it.rbx, it.rcx, it.rdx] =
                cpu.cpuid(it.rax as u32, it.rcx as u32, core).map(u64::from);
            it.rip += 2;
        }
    }

    fn record(&mut self, task: Task, space: &Space, registers: &user_regs_struct) {
        let callers = task.memory().map(|memory| stack::callers(space, &memory, registers));
        let (place, callers) = (space.place(registers.rip), callers.unwrap_or_default());
        self.outcome.violations.extend(place.map(|place| Violation { place, callers }));
    }
}

/// A traced task is woken even by a signal that it ignores, and calls such as `epoll_wait` then fail.
/// This has the kernel repeat the call, unless a handler runs.
fn keep_waiting(task: Task) -> nix::Result<()> {
    const ERESTARTNOHAND: i64 = 514;
    let it = ptrace::getregs(task.0)?;
    let is_repeatable = it.orig_rax as i64 >= 0 && it.orig_rax != libc::SYS_close as u64;
    match is_repeatable && it.rax as i64 == -i64::from(libc::EINTR) {
        true => ptrace::setregs(task.0, user_regs_struct { rax: -ERESTARTNOHAND as u64, ..it }),
        false => Ok(()),
    }
}
