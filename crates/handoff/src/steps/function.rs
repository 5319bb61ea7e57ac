//! Which function makes the passes of which steps. Each is a constant, so that a binary links only its own.
//!
//! A change of function takes time, and more from cold. So inside the outage, the wait at the end of a step is handed
//! to the function that acts next: `detach` hears the proof of release, and `attach` sees the volume come free. Their
//! roles allow that much already.

use futures::future::BoxFuture;

use super::{attach, copy, detach, finish, prepare, quiesce, resume, stage, stop, tidy, verify};
use crate::model::{Step, Time};
use crate::ops::{PassResult, StepContext};
use crate::run::Run;

#[derive(Clone, Copy)]
pub struct Function {
    /// The step that it is named after.
    pub step: Step,
    pub(super) pass: for<'a> fn(&'a mut StepContext<'_>) -> BoxFuture<'a, PassResult>,
}

pub const PREPARE: Function = Function { step: Step::Prepare, pass: |cx| Box::pin(prepare::pass(cx)) };
pub const STAGE: Function = Function {
    step: Step::Stage,
    pass: |cx| match cx.run.step() {
        Step::Copy => Box::pin(copy::pass(cx)),
        Step::Tidy => Box::pin(tidy::pass(cx)),
        _ => Box::pin(stage::pass(cx)),
    },
};
pub const QUIESCE: Function = Function { step: Step::Quiesce, pass: |cx| Box::pin(quiesce::pass(cx)) };
pub const STOP: Function = Function { step: Step::Stop, pass: |cx| Box::pin(stop::pass(cx)) };
pub const DETACH: Function = Function {
    step: Step::Detach,
    pass: |cx| match cx.run.step() {
        Step::Quiesce => Box::pin(quiesce::pass(cx)),
        _ => Box::pin(detach::pass(cx)),
    },
};
pub const VERIFY: Function = Function { step: Step::Verify, pass: |cx| Box::pin(verify::pass(cx)) };
pub const ATTACH: Function = Function {
    step: Step::Attach,
    pass: |cx| match cx.run.step() {
        Step::Verify => Box::pin(verify::pass(cx)),
        _ => Box::pin(attach::pass(cx)),
    },
};
pub const RESUME: Function = Function { step: Step::Resume, pass: |cx| Box::pin(resume::pass(cx)) };
pub const FINISH: Function = Function { step: Step::Finish, pass: |cx| Box::pin(finish::pass(cx)) };

pub const ALL: [Function; 9] = [PREPARE, STAGE, QUIESCE, STOP, DETACH, VERIFY, ATTACH, RESUME, FINISH];

/// The function that can take over the waiting of the run's step, if that is all that is left of it.
pub(super) fn waiter(run: &Run, now: Time) -> Option<Step> {
    match run.step() {
        Step::Quiesce if quiesce::only_waits(run) => Some(Step::Detach),
        Step::Verify if verify::only_waits(run, now) => Some(Step::Attach),
        _ => None,
    }
}
