//! The stored form of a run, in format 2.

use std::collections::{BTreeMap, BTreeSet};

use super::convert::{As, Storable, stored_enums, stored_structs};
use crate::model::{
    Action, Attachment, AutoJob, Device, Formatting, InstanceId, Job, Journal, Layout, Leases, Limits, Link,
    MoveRequest, Outcome, PlanId, Power, Question, Rate, Reason, ReleaseKind, Report, RunId, Rung, Sighting,
    SnapshotId, Span, Step, Time, VolumeId, VolumeState,
};
use crate::run::admission::StartSlot;
use crate::run::replacement::{Created, Fate, Replacement, Stage};
use crate::run::{
    Command, Commitment, Course, Delivery, Direction, Execution, Goal, GuestProgress, Handoff, Host, HostHealth,
    Member, Neighbours, Phase, Picture, Plan, PowerChange, Purpose, Run, Silence, StandbyCheck, Transfer, Trial, Visit,
    Why,
};

type CreatedSnapshot = Created<SnapshotId>;
type CreatedVolume = Created<VolumeId>;

stored_structs! {
    Run as StoredRun {
        execution: Execution = "execution",
        began: Time = "began",
        job: Option<Job> = "job",
        handoff: Handoff = "handoff",
        plan: Plan = "plan",
        plans_made: u32 = "plans_made",
        plan_id: Option<PlanId> = "plan_id",
        step: Step = "step",
        visit: Visit = "visit",
        start_slot: Option<StartSlot> = "start_slot",
        waiting_for: Option<RunId> = "waiting_for",
        leases: Leases = "leases",
        epoch: u64 = "epoch",
        last_command: u64 = "last_command",
        commands: Vec<Command> = "commands",
        history: Vec<Action> = "history",
        reasons: Vec<Reason> = "reasons",
        warnings: Vec<Reason> = "warnings",
        report: Option<Report> = "report",
        recovered_by: Option<RunId> = "recovered_by",
        heartbeat: Time = "heartbeat",
    }

    Execution as StoredExecution {
        arn: String = "arn",
        started: String = "started",
    }

    Visit as StoredVisit {
        since: Time = "since",
        handed_to: Option<Step> = "handed_to",
        aws_errors_since: Option<(Time, Time)> = "aws_errors_since",
        last_seen: Option<Picture> = "last_seen",
    }

    Picture as StoredPicture {
        attachments: Vec<Option<(InstanceId, Link)>> = "attachments",
        states: Vec<VolumeState> = "states",
        powers: Vec<Power> = "powers",
    }

    StartSlot as StoredStartSlot {
        at: Time = "at",
        others: u32 = "others",
    }

    Leases as StoredLeases {
        volumes: BTreeSet<VolumeId> = "volumes",
        instances: BTreeSet<InstanceId> = "instances",
    }

    Command as StoredCommand {
        id: u64 = "id",
        instance: InstanceId = "instance",
        purpose: Purpose = "purpose",
        first_sent: Time = "first_sent",
        delivery: Option<Delivery> = "delivery",
        answered: Option<Time> = "answered",
    }

    Delivery as StoredDelivery {
        ssm_id: String = "ssm_id",
        sent: Time = "sent",
    }

    Handoff as StoredHandoff {
        course: Course = "course",
        transfers: Vec<Transfer> = "transfers",
        hosts: BTreeMap<InstanceId, Host> = "hosts",
        replacements: Vec<Replacement> = "replacements",
        limits: Limits = "limits",
        auto_job: Option<AutoJob> = "auto_job",
        owner: Option<String> = "owner",
        standby_check: StandbyCheck = "standby_check",
        #[serde(default)]
        neighbours: Neighbours = "neighbours",
        #[serde(default)]
        trial: Trial = "trial",
        outage_from: Option<Time> = "outage_from",
        outage_to: Option<Time> = "outage_to",
        accepting: Option<Box<Handoff>> = "accepting",
    }

    Course as StoredCourse {
        phase: Phase = "phase",
        direction: Direction = "direction",
        commitment: Commitment = "commitment",
        goal: Goal = "goal",
    }

    Limits as StoredLimits {
        rung: Rung = "rung",
        force_after: Span = "force_after",
        stop_timeout: Span = "stop_timeout",
        start_timeout: Span = "start_timeout",
        cross_zone: Option<bool> = "cross_zone",
        initialization_rate: Option<Rate> = "initialization_rate",
    }

    Transfer as StoredTransfer {
        request: MoveRequest = "wish",
        as_is: bool = "as_is",
        source_attachment: Option<Attachment> = "home",
        source_layout: Layout = "had",
        was_rescue: bool = "had_rescue",
        goal: Layout = "goal",
        names: Vec<Device> = "names",
        format: Option<Formatting> = "format",
        held_data: bool = "held_data",
        release: Option<ReleaseKind> = "release",
        unchecked: bool = "unchecked",
        expected: Option<Sighting> = "expected",
        now: Option<Attachment> = "now",
        #[serde(default)]
        deleted: bool = "deleted",
        #[serde(default)]
        member: Member = "member",
    }

    #[derive(Default)]
    Trial as StoredTrial {
        kinds: Option<BTreeMap<String, bool>> = "kinds",
        earlier_rejections: u32 = "earlier_rejections",
        is_old_news: bool = "is_old_news",
    }

    Attachment as StoredAttachment {
        volume: VolumeId = "volume",
        instance: InstanceId = "instance",
        device: Device = "device",
        link: Link = "link",
        made: Option<Time> = "made",
        delete_on_termination: bool = "delete_on_termination",
    }

    Host as StoredHost {
        launched: Time = "launched",
        clock_skew: i64 = "clock_skew",
        boot: Option<String> = "boot",
        health: HostHealth = "health",
        silence: Option<Silence> = "silence",
        commands_sent: u32 = "commands_sent",
        needs_fence: bool = "needs_fence",
        progress: GuestProgress = "progress",
        journal: Journal = "journal",
        boots_without_volumes: bool = "boots_without_volumes",
        power: PowerChange = "power",
        start_asked: Option<Time> = "start_asked",
        start_error: Option<String> = "start_error",
    }

    Silence as StoredSilence {
        since: Time = "since",
        last_miss: Time = "last_miss",
        misses: u32 = "misses",
        why: String = "why",
    }

    Replacement as StoredReplacement {
        original: VolumeId = "original",
        target: InstanceId = "target",
        zone: String = "zone",
        restored_from: Option<SnapshotId> = "restored_from",
        generation: Option<String> = "generation",
        token: String = "token",
        began: Time = "began",
        snapshots: Vec<Created<SnapshotId>> = "snapshots",
        volume: Option<Created<VolumeId>> = "volume",
        stage: Stage = "stage",
        fate: Fate = "fate",
        possible_writers: u32 = "possible_writers",
        unproven_attachment: bool = "unproven_attachment",
    }

    CreatedSnapshot as StoredCreatedSnapshot {
        mark: String = "mark",
        asked: Option<Time> = "asked",
        id: Option<SnapshotId> = "id",
        ready: Option<Time> = "ready",
        cleaned_up: bool = "cleared",
    }

    CreatedVolume as StoredCreatedVolume {
        mark: String = "mark",
        asked: Option<Time> = "asked",
        id: Option<VolumeId> = "id",
        ready: Option<Time> = "ready",
        cleaned_up: bool = "cleared",
    }
}

stored_enums! {
    Phase as StoredPhase {
        Planning = "planning",
        Working = "working",
        CleaningUp(value: Outcome) = "cleaning-up",
        Reporting(value: Outcome) = "reporting",
        Published(value: Outcome) = "published",
    }

    Direction as StoredDirection {
        Forward = "forward",
        Rollback = "rollback",
        ForwardAgain = "forward-again",
        RollbackOnRequest = "rollback-on-request",
    }

    Commitment as StoredCommitment {
        Untouched = "untouched",
        Staged = "staged",
        Reversible = "reversible",
        Irreversible(value: Why) = "irreversible",
    }

    Why as StoredWhy {
        SourceForced = "source-forced",
        SourceGone = "source-gone",
        CopyMayBeWritten = "copy-may-be-written",
        TargetHealthy = "target-healthy",
    }

    Goal as StoredGoal {
        Open = "open",
        Fixed = "fixed",
    }

    Purpose as StoredPurpose {
        Inspect(value: Question) = "inspect",
        Fence = "fence",
        Release = "release",
        Acquire = "acquire",
    }

    StandbyCheck as StoredStandbyCheck {
        Due = "due",
        Guarding = "guarding",
        Passed = "passed",
        Rejected = "rejected",
    }

    HostHealth as StoredHostHealth {
        Ok = "ok",
        Terminating { deadline: Option<Time> = "deadline", } = "terminating",
    }

    GuestProgress as StoredGuestProgress {
        Unfinished = "unfinished",
        LayersOpened = "layers-opened",
        Finished = "finished",
    }

    PowerChange as StoredPowerChange {
        None = "none",
        Stopped = "stopped",
        Woken = "woken",
        WokenAndStopped = "woken-and-stopped",
    }

    Stage as StoredStage {
        WarmingUp = "warming-up",
        WarmedUp = "warmed-up",
        LastSnapshot = "last-snapshot",
        Placed = "placed",
    }

    Fate as StoredFate {
        Wanted = "wanted",
        Abandoned = "abandoned",
    }
}
