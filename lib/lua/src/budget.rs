//! What one call may spend. Once it has run into a limit it stays stopped, whatever it catches.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Duration;

use mlua::{HookTriggers, Lua, Value, VmState};

use crate::clock;
use crate::error::{Cause, Failure, SCRIPT_CHUNK, innermost};

/// One instruction can take milliseconds, if it copies or compares megabytes. So look often.
const INSTRUCTIONS_BETWEEN_CHECKS: u32 = 50;

/// Copying or searching this many bytes counts as one step.
const BYTES_PER_STEP: usize = 16;

/// The limits on steps and on CPU time share a message, so that a status does not alternate
/// between two for a script that is near both.
const TOO_LONG: &str = "the script ran for too long";

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    /// Lua instructions, and their equivalent in the work of functions that are written in Rust.
    pub(crate) steps: usize,
    /// The backstop for steps that are slow.
    pub(crate) cpu_time: Duration,
    pub(crate) memory_bytes: usize,
}

impl Limits {
    pub(crate) const DEFAULT: Self = Self {
        steps: 10_000_000,
        // Without optimisation, ordinary steps would reach the backstop first.
        cpu_time: Duration::from_millis(if cfg!(debug_assertions) { 3000 } else { 500 }),
        memory_bytes: 32 << 20,
    };
}

pub(crate) struct Budget {
    limits: Limits,
    steps_left: Cell<usize>,
    cpu_deadline: Duration,
    /// A thread uses no more CPU time than passes, so the deadline cannot come before this moment.
    next_cpu_check: Cell<Duration>,
    stopped: OnceCell<Failure>,
}

impl Budget {
    pub(crate) fn new(limits: Limits) -> Rc<Self> {
        Rc::new(Self {
            limits,
            steps_left: Cell::new(limits.steps),
            next_cpu_check: Cell::new(clock::now() + limits.cpu_time),
            cpu_deadline: clock::thread_cpu() + limits.cpu_time,
            stopped: OnceCell::new(),
        })
    }

    pub(crate) fn enforce(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let budget = self.clone();
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_BETWEEN_CHECKS);
        lua.set_global_hook(triggers, move |lua, _| {
            budget.spend(lua, INSTRUCTIONS_BETWEEN_CHECKS as usize)?;
            budget.check_memory(lua)?;
            Ok(VmState::Continue)
        })?;
        // Close to its own limit, Lua collects all garbage at every allocation. So that limit is
        // higher, and `check_memory` stops a script that grows gradually before it gets there.
        lua.set_memory_limit(self.limits.memory_bytes / 4 * 5).map(drop)
    }

    fn check_memory(&self, lua: &Lua) -> mlua::Result<()> {
        if lua.used_memory() <= self.limits.memory_bytes / 8 * 9 {
            return Ok(());
        }
        lua.gc_collect()?;
        if lua.used_memory() > self.limits.memory_bytes {
            return Err(self.out_of_memory(lua));
        }
        Ok(())
    }

    fn out_of_memory(&self, lua: &Lua) -> mlua::Error {
        let mebibytes = self.limits.memory_bytes >> 20;
        let message = format!("the script needs more than {mebibytes} MiB of memory");
        self.stop(Cause::Limit, &message, script_line(lua))
    }

    pub(crate) fn steps_left(&self) -> usize {
        self.steps_left.get()
    }

    pub(crate) fn spend(&self, lua: &Lua, steps: usize) -> mlua::Result<()> {
        let Some(left) = self.steps_left.get().checked_sub(steps) else {
            return Err(self.out_of_steps(lua));
        };
        self.steps_left.set(left);
        self.check_cpu_time(lua)
    }

    pub(crate) fn spend_on_bytes(&self, lua: &Lua, bytes: usize) -> mlua::Result<()> {
        self.spend(lua, bytes / BYTES_PER_STEP)
    }

    pub(crate) fn out_of_steps(&self, lua: &Lua) -> mlua::Error {
        self.stop(Cause::Limit, TOO_LONG, script_line(lua))
    }

    pub(crate) fn check_cpu_time(&self, lua: &Lua) -> mlua::Result<()> {
        let now = clock::now();
        if now < self.next_cpu_check.get() {
            return Ok(());
        }
        let Some(left) = self.cpu_deadline.checked_sub(clock::thread_cpu()) else {
            return Err(self.stop(Cause::CpuTime, TOO_LONG, script_line(lua)));
        };
        self.next_cpu_check.set(now + left);
        Ok(())
    }

    /// Ends the call. Only the first reason is kept. Returns an error to unwind the script with.
    pub(crate) fn stop(&self, cause: Cause, message: &str, line: Option<u32>) -> mlua::Error {
        self.steps_left.set(0);
        self.stopped.get_or_init(|| Failure::new(cause, message, line));
        mlua::Error::runtime(message)
    }

    /// When an allocation is refused, Lua raises an error that a script could catch. So every
    /// error is shown to this function, which ends the call if it is that one.
    pub(crate) fn notice(&self, lua: &Lua, raised: &Value) {
        let out_of_memory = match raised {
            Value::String(text) => *text == "not enough memory",
            // mlua's stack of references lives in the script's memory too.
            Value::Error(error) => {
                matches!(innermost(error), mlua::Error::MemoryError(_) | mlua::Error::StackError)
            }
            _ => false,
        };
        if out_of_memory {
            self.out_of_memory(lua);
        }
    }

    pub(crate) fn stopped(&self) -> Option<&Failure> {
        self.stopped.get()
    }
}

/// The line of the user's source that is running, or that called the library function that is.
pub(crate) fn script_line(lua: &Lua) -> Option<u32> {
    const MAX_LIBRARY_FRAMES: usize = 16;
    let line_at = |level| {
        lua.inspect_stack(level, |frame| {
            let is_script = frame.source().short_src.as_deref() == Some(SCRIPT_CHUNK);
            if is_script { frame.current_line() } else { None }
        })
    };
    let line = (0..MAX_LIBRARY_FRAMES).map_while(line_at).flatten().next()?;
    line.try_into().ok()
}
