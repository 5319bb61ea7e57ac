//! Checks a new standby against its group's layouts, and guards its services, before there is a set for it.

use super::standby;
use crate::linux::orders;
use crate::model::{
    Cloud, Details, Facts, Findings, Guests, Instance, MoveRequest, Orders, Question, Reason, Result, Survey, Time,
    Volume, add_new,
};
use crate::plan::acquire::localized;
use crate::plan::{self, View, goal, questions, requests};
use crate::run::{Execution, Handoff, Transfer};

/// More kinds of layout than this would not fit one answer.
const MAX_LAYOUTS: usize = 8;

/// For each kind of set in the group: the handoff that would bring it to the standby, were it free.
pub struct Rehearsal<'a> {
    instance: &'a Instance,
    survey: &'a Survey,
    cloud: Cloud,
    handoffs: Vec<Handoff>,
    now: Time,
}

impl<'a> Rehearsal<'a> {
    pub fn new(instance: &'a Instance, survey: &'a Survey, execution: &Execution, now: Time) -> Self {
        let mut cloud = Cloud { instances: [(instance.id.clone(), instance.clone())].into(), ..Cloud::default() };
        cloud.volumes.extend(
            survey.cloud.volumes.iter().map(|(id, volume)| (id.clone(), Volume { attachment: None, ..volume.clone() })),
        );
        let mut this = Self { instance, survey, cloud, handoffs: Vec::new(), now };
        let mut kinds = Vec::new();
        let parked = |volume: &&Volume| survey.records.volume(&volume.id).parked;
        for set in standby::sets(survey).iter().filter(|set| standby::suits(instance, set) && !set.iter().all(parked)) {
            let arrival = |volume: &&Volume| {
                let mut request = MoveRequest::new(volume.id.clone(), Some(instance.id.clone()));
                requests::fill_from_tags(&mut request, volume, &mut Findings::default());
                Transfer::new(request)
            };
            let mut handoff = Handoff::of(set.iter().map(arrival).collect(), [instance.id.clone()]);
            handoff.transfers = this
                .with_view(&handoff, &Guests::new(), |view| goal::choose(view, execution, &mut Findings::default()));
            let kind: Vec<_> = handoff
                .transfers
                .iter()
                .map(|transfer| (transfer.goal.mount_point().cloned(), transfer.goal.services.clone()))
                .collect();
            if kind.iter().any(|(path, _)| path.is_some()) && !kinds.contains(&kind) && kinds.len() < MAX_LAYOUTS {
                kinds.push(kind);
                this.handoffs.push(handoff);
            }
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

    /// The orders that keep its services off the empty mount points, or why it could serve no set at all.
    pub fn verdict(&self, guests: &Guests) -> Result<Orders, Vec<Reason>> {
        let (mut orders, mut reasons, mut able) = (Orders::default(), Vec::new(), false);
        for handoff in &self.handoffs {
            let mut found = Findings::default();
            self.with_view(handoff, guests, |view| plan::make(view, &mut found));
            if let (Some(Ok(facts)), []) = (guests.get(&self.instance.id), &found.refusals[..]) {
                able = true;
                handoff.transfers.iter().for_each(|transfer| guard(&mut orders, transfer, facts));
            }
            add_new(&mut reasons, found.refusals);
        }
        if able { Ok(orders) } else { Err(reasons) }
    }
}

fn guard(orders: &mut Orders, transfer: &Transfer, facts: &Facts) {
    let layout = localized(&transfer.goal, facts);
    orders.guards.extend(orders::guards(transfer.volume(), &layout, facts));
    for unit in layout.units().filter(|unit| facts.is_active(unit)) {
        orders::stop(orders, unit, facts);
    }
}
