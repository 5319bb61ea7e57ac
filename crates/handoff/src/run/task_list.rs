//! A plan: a list of tasks, each of which names those that it waits for.

use super::task::{Acquire, AwaitFree, Detach, Release, Task, TaskId, TaskKind, TaskType};
use crate::model::{Resource, Result, Step, VolumeId, add_new};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    tasks: Vec<Planned>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Planned {
    pub id: TaskId,
    pub task: Task,
    pub after: Vec<TaskId>,
    pub state: TaskState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    Pending,
    Done,
    /// It is over, and the run's history has it.
    Recorded,
}

impl Plan {
    /// Adds a task, in the place of any with its id.
    pub fn add(&mut self, task: impl Into<Task>) {
        self.add_in_state(task.into(), TaskState::Pending);
    }

    pub(super) fn add_in_state(&mut self, task: Task, state: TaskState) {
        let id = task.id();
        self.remove(&id);
        let mut after = Vec::new();
        for other in &mut self.tasks {
            if task.comes_after(&other.task) {
                after.push(other.id.clone());
            }
            if other.task.comes_after(&task) {
                other.after.push(id.clone());
            }
        }
        let position = self.tasks.partition_point(|other| other.id.kind <= id.kind);
        self.tasks.insert(position, Planned { id, task, after, state });
    }

    /// Drops a task, unless it is over.
    pub fn cancel(&mut self, id: &TaskId) {
        if self.is_pending(id) {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: &TaskId) {
        self.tasks.retain(|planned| planned.id != *id);
        self.tasks.iter_mut().for_each(|planned| planned.after.retain(|other| other != id));
    }

    /// Drops all but the tasks of these kinds.
    pub fn keep_only(&mut self, wanted: impl Fn(TaskKind) -> bool) {
        self.tasks.retain(|planned| wanted(planned.id.kind));
        self.tasks.iter_mut().for_each(|planned| planned.after.retain(|other| wanted(other.kind)));
    }

    pub fn finish(&mut self, id: &TaskId) {
        if self.is_pending(id) {
            self.set_state(id, TaskState::Done);
        }
    }

    pub fn finish_all<T: TaskType>(&mut self) {
        for id in self
            .ready_tasks()
            .filter(|planned| planned.id.kind == T::KIND)
            .map(|planned| planned.id.clone())
            .collect::<Vec<_>>()
        {
            self.finish(&id);
        }
    }

    pub(super) fn set_state(&mut self, id: &TaskId, state: TaskState) {
        self.tasks.iter_mut().filter(|planned| planned.id == *id).for_each(|planned| planned.state = state);
    }

    pub fn tasks(&self) -> &[Planned] {
        &self.tasks
    }

    pub fn find(&self, id: &TaskId) -> Option<&Planned> {
        self.tasks.iter().find(|planned| planned.id == *id)
    }

    pub fn is_pending(&self, id: &TaskId) -> bool {
        self.find(id).is_some_and(|planned| planned.state == TaskState::Pending)
    }

    /// Those that are pending and wait for nothing that is.
    pub fn ready_tasks(&self) -> impl Iterator<Item = &Planned> {
        let pending = self.tasks.iter().filter(|planned| planned.state == TaskState::Pending);
        pending.filter(|planned| !planned.after.iter().any(|id| self.is_pending(id)))
    }

    /// The step of the first task that is ready, or `None` when all are done.
    pub fn next_step(&self) -> Option<Step> {
        self.ready_tasks().next().map(|planned| planned.id.kind.step())
    }

    /// A copy of each task of this type that is ready, so that the plan can change while they are worked on.
    pub fn ready<T: TaskType + Clone>(&self) -> Vec<T> {
        self.ready_tasks().filter_map(|planned| T::of(&planned.task)).cloned().collect()
    }

    pub fn pending<'a, T: TaskType + 'a>(&'a self) -> impl Iterator<Item = &'a T> {
        let pending = self.tasks.iter().filter(|planned| planned.state == TaskState::Pending);
        pending.filter_map(|planned| T::of(&planned.task))
    }

    pub fn has_pending<T: TaskType>(&self) -> bool {
        self.pending::<T>().next().is_some()
    }

    /// The task of this type about a volume or an instance, in whatever state.
    pub fn get<T: TaskType>(&self, subject: impl Into<Resource>) -> Option<&T> {
        T::of(&self.find(&T::id(subject))?.task)
    }

    /// # Panics
    ///
    /// If there is no such task. Callers take the subject from the plan.
    pub fn get_mut<T: TaskType>(&mut self, subject: impl Into<Resource>) -> &mut T {
        let id = T::id(subject);
        let planned = self.tasks.iter_mut().find(|planned| planned.id == id);
        planned.and_then(|planned| T::of_mut(&mut planned.task)).expect("the subject came from the plan")
    }

    /// Checks what no plan may get wrong, whatever the planner and the order of tasks come to be: no task waits for
    /// itself, and nothing detaches or mounts a volume before it has been released.
    pub fn checked(self) -> Result<Self, String> {
        for planned in &self.tasks {
            let earlier = self.prerequisites(planned);
            if earlier.contains(&&planned.id) {
                return Err(format!("{:?} waits for itself", planned.id));
            }
            let release_of = |volume: &VolumeId| {
                let holds =
                    |other: &&Planned| Release::of(&other.task).is_some_and(|task| task.volumes.contains(volume));
                self.tasks.iter().find(holds).map(|release| earlier.contains(&&release.id))
            };
            match &planned.task {
                Task::Detach(Detach { from, .. }) | Task::AwaitFree(AwaitFree { from, .. })
                    if release_of(&from.volume) != Some(true) =>
                {
                    return Err(format!("{} would be detached before its release", from.volume));
                }
                Task::Acquire(Acquire { orders, .. }) => {
                    let filesystems = orders.mount.iter().filter_map(|mounting| mounting.mount.filesystem());
                    let mut volumes = filesystems.flat_map(|filesystem| &filesystem.volumes);
                    if let Some(volume) = volumes.find(|volume| release_of(volume) == Some(false)) {
                        return Err(format!("{volume} would be mounted before its release"));
                    }
                }
                _ => {}
            }
        }
        Ok(self)
    }

    /// All that a task waits for, directly or not.
    fn prerequisites<'a>(&'a self, planned: &'a Planned) -> Vec<&'a TaskId> {
        let mut all: Vec<&TaskId> = planned.after.iter().collect();
        let mut visited = 0;
        while let Some(id) = all.get(visited) {
            let more = self.find(id).into_iter().flat_map(|earlier| &earlier.after);
            add_new(&mut all, more);
            visited += 1;
        }
        all
    }
}
