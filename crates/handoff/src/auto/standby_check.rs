//! Checks a new standby against its group's layouts, and guards its services, before there is a set for it.

use std::collections::BTreeMap;

use super::standby::Prospects;
use crate::linux::orders;
use crate::model::{
    AutoJob, Cloud, Details, Facts, Findings, Guests, Instance, MoveRequest, Orders, Question, Reason, Survey, Time,
    Volume, add_new,
};
use crate::plan::acquire::localized;
use crate::plan::{self, View, goal, questions, requests};
use crate::run::{Execution, Handoff, Member, Transfer};

/// More kinds of layout than this would not fit one answer. The rest are taken to suit it, until it tries one.
const MAX_LAYOUTS: usize = 8;

/// For each kind of set in the group: the handoff that would bring it to the standby, were it free.
pub struct Rehearsal<'a> {
    instance: &'a Instance,
    survey: &'a Survey,
    cloud: Cloud,
    /// The first of them each have a handoff.
    kinds: Vec<String>,
    handoffs: Vec<Handoff>,
    now: Time,
}

impl<'a> Rehearsal<'a> {
    pub fn new(instance: &'a Instance, survey: &'a Survey, execution: &Execution, now: Time) -> Self {
        let mut cloud = Cloud { instances: [(instance.id.clone(), instance.clone())].into(), ..Cloud::default() };
        cloud.volumes.extend(
            survey.cloud.volumes.iter().map(|(id, volume)| (id.clone(), Volume { attachment: None, ..volume.clone() })),
        );
        let mut this = Self { instance, survey, cloud, kinds: Vec::new(), handoffs: Vec::new(), now };
        for (kind, set) in Prospects::of(survey).for_instance(instance) {
            this.kinds.push(kind.clone());
            if this.handoffs.len() == MAX_LAYOUTS {
                continue;
            }
            let arrival = |volume: &&Volume| {
                let mut request = MoveRequest::new(volume.id.clone(), Some(instance.id.clone()));
                requests::fill_from_tags(&mut request, volume, &mut Findings::default());
                let set = set.iter().map(|mate| mate.id.clone()).filter(|mate| *mate != volume.id).collect();
                Transfer { member: Member { set, ..Member::default() }, ..Transfer::new(request) }
            };
            let mut handoff = Handoff::of(set.iter().map(arrival).collect(), [instance.id.clone()]);
            handoff.auto_job = Some(AutoJob::Claim { instance: instance.id.clone(), hooks: None });
            handoff.transfers = this
                .with_view(&handoff, &Guests::new(), |view| goal::choose(view, execution, &mut Findings::default()));
            this.handoffs.push(handoff);
        }
        this
    }

    fn with_view<T>(&self, handoff: &Handoff, guests: &Guests, work: impl FnOnce(View) -> T) -> T {
        work(View {
            handoff,
            cloud: &self.cloud,
            details: &Details::default(),
            records: &self.survey.records,
            guests,
            now: self.now,
        })
    }

    /// `None` if no layout is known, so that there is nothing to check.
    pub fn question(&self) -> Option<Question> {
        let questions = self.handoffs.iter().map(|handoff| {
            self.with_view(handoff, &Guests::new(), |view| questions::about_arrivals(view, &self.instance.id))
        });
        questions.reduce(|mut all, one| {
            all.paths.extend(one.paths);
            all.units.extend(one.units);
            all.uuids.extend(one.uuids);
            all.needs.extend(one.needs);
            all
        })
    }

    pub fn verdict(&self, guests: &Guests) -> Verdict {
        let mut verdict =
            Verdict { kinds: self.kinds.iter().map(|kind| (kind.clone(), true)).collect(), ..Verdict::default() };
        for (kind, handoff) in self.kinds.iter().zip(&self.handoffs) {
            let mut found = Findings::default();
            self.with_view(handoff, guests, |view| plan::make(view, &mut found));
            match (guests.get(&self.instance.id), &found.refusals[..]) {
                (Some(Ok(facts)), []) => {
                    handoff.transfers.iter().for_each(|transfer| guard(&mut verdict.orders, transfer, facts))
                }
                _ => drop(verdict.kinds.insert(kind.clone(), false)),
            }
            add_new(&mut verdict.obstacles, found.refusals);
        }
        verdict
    }
}

#[derive(Default)]
pub struct Verdict {
    /// For each kind of set: whether the standby could serve it.
    pub kinds: BTreeMap<String, bool>,
    /// These keep its services off the empty mount points.
    pub orders: Orders,
    obstacles: Vec<Reason>,
}

impl Verdict {
    /// Why it could serve no set at all. Empty if it could.
    pub fn refusals(&self) -> Vec<Reason> {
        if self.kinds.values().any(|is_fit| *is_fit) { Vec::new() } else { self.obstacles.clone() }
    }
}

fn guard(orders: &mut Orders, transfer: &Transfer, facts: &Facts) {
    let layout = localized(&transfer.goal, facts);
    orders.guards.extend(orders::guards(transfer.volume(), &layout, facts));
    for unit in layout.units().filter(|unit| facts.is_active(unit)) {
        orders::stop(orders, unit, facts);
    }
}
