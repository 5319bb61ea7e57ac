//! Writes tasks into a run's history as they end.

use super::describe;
use super::task::TaskId;
use super::{FailedPart, Failure, Plan, Run, TaskState};
use crate::model::{Action, Time, add_new};

impl Run {
    /// Adds to the history something that is no task of the plan.
    pub fn record(&mut self, action: Action, now: Time) {
        self.history.push(Action { at_ms: Some(now.since(self.began).as_millis() as u64), ..action });
    }

    /// In the plan's order, so that a run reads like its dry run whichever of its tasks was quickest.
    pub(super) fn record_done(&mut self, now: Time) {
        let done = self.plan.tasks().iter().filter(|planned| planned.state == TaskState::Done);
        for planned in done.cloned().collect::<Vec<_>>() {
            let actions = describe::task(&planned.task, &self.plan, &self.handoff);
            self.close_task(&planned.id, actions, now);
        }
    }

    pub(super) fn record_failed(&mut self, id: &TaskId, part: Option<&FailedPart>, now: Time) {
        if let Some(planned) = self.plan.find(id) {
            let actions = describe::failed_task(&planned.task, part, &self.plan, &self.handoff);
            self.close_task(id, actions, now);
        }
    }

    /// For two tasks that have failed in one pass. The result has the reasons of both.
    pub fn join_failures(&mut self, mut first: Failure, another: Failure, now: Time) -> Failure {
        if let Some(task) = &another.task {
            self.record_failed(task, another.part.as_ref(), now);
        }
        first.reasons.extend(another.reasons);
        first
    }

    /// Drops the plan, after recording the tasks that the current step was working on.
    pub(super) fn record_unfinished(&mut self, failure: Option<&Failure>, now: Time) {
        self.record_done(now);
        let under_way = self.plan.ready_tasks().filter(|planned| planned.id.kind.step() == self.step);
        let mut ids: Vec<TaskId> = under_way.map(|planned| planned.id.clone()).collect();
        add_new(&mut ids, failure.and_then(|failure| failure.task.clone()));
        for id in &ids {
            match failure.filter(|failure| failure.task.as_ref().is_none_or(|failed| failed == id)) {
                Some(failure) => self.record_failed(id, failure.part.as_ref(), now),
                None => self.interrupt_task(id, now),
            }
        }
        self.plan = Plan::default();
    }

    pub(super) fn interrupt_task(&mut self, id: &TaskId, now: Time) {
        if let Some(planned) = self.plan.find(id) {
            let mut actions = describe::task(&planned.task, &self.plan, &self.handoff);
            actions.iter_mut().for_each(|action| action.interrupted = true);
            self.close_task(id, actions, now);
        }
    }

    fn close_task(&mut self, id: &TaskId, actions: Vec<Action>, now: Time) {
        self.plan.set_state(id, TaskState::Recorded);
        if !self.dry_run() {
            actions.into_iter().for_each(|action| self.record(action, now));
        }
    }
}
