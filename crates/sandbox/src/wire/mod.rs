//! The fleet's API: from an HTTP request, through faults and the log, to a handler and back.
//!
//! Every protocol is read into JSON and written from it, so a handler is a function from JSON to JSON.

mod access;
mod autoscaling;
mod client;
mod codec;
mod ec2;
mod group_tags;
mod kms;
mod messages;
mod params;
mod service;
mod ssm;
mod stacks;
mod states;

use std::time::SystemTime;

use std::time::Duration;

use serde_json::Value;

use crate::world::World;
use crate::world::error::{Answer, ApiError};
use crate::{Call, Fault, Fleet};
use params::Params;
use service::Service;

/// One call, as its handler sees it.
struct Request<'a> {
    action: &'a str,
    params: Params<'a>,
    faults: &'a [Fault],
    /// The moment that a read answers for.
    as_of: SystemTime,
}

impl Request<'_> {
    fn unknown(&self) -> Answer {
        Err(ApiError::unsupported(format!("the action {}", self.action)))
    }

    /// One page of items, each with the key that a token names it by, and the token for the next.
    fn page<T>(&self, items: Vec<(String, T)>, usual_size: usize) -> Answer<(Vec<T>, Option<String>)> {
        let token = self.params.text("NextToken");
        let size = match (self.faults.contains(&Fault::ShortPages), token) {
            (true, None) => return Ok((Vec::new(), Some("after:".into()))),
            (true, Some(_)) => 1,
            (false, _) => self.params.number("MaxResults")?.filter(|size| *size > 0).map_or(usual_size, |n| n as usize),
        };
        let after = token.map_or(Some(""), |token| token.strip_prefix("after:"));
        let after = after.ok_or_else(|| ApiError::new("InvalidNextToken", "The specified token is not valid."))?;
        let mut items: Vec<_> = items.into_iter().filter(|(key, _)| key.as_str() > after).collect();
        items.sort_by(|a, b| a.0.cmp(&b.0));
        let next = (items.len() > size).then(|| format!("after:{}", items[size - 1].0));
        Ok((items.into_iter().take(size).map(|(_, item)| item).collect(), next))
    }
}

/// Why a call has no response.
enum Silence {
    ReplyLost,
    CallerKilled,
}

impl Fleet {
    /// Answers a request to any of the services. `None` means that the reply is lost.
    pub fn handle(&self, caller: &str, request: http::Request<Vec<u8>>) -> Option<http::Response<Vec<u8>>> {
        self.exchange(caller, &request).ok().map(|(response, _)| response)
    }

    /// Calls an action directly, past faults and the log. Members have their names on the wire.
    pub fn call(&self, service: &str, action: &str, params: Value) -> Result<Value, ApiError> {
        let service = Service::named(service).ok_or_else(|| ApiError::unsupported(service))?;
        self.change(|world| dispatch(world, service, action, &params, &[]))
    }

    /// The response, and how long a fault delays it.
    fn exchange(
        &self,
        caller: &str,
        request: &http::Request<Vec<u8>>,
    ) -> Result<(http::Response<Vec<u8>>, Duration), Silence> {
        let (service, action, params) = match codec::decode(request) {
            Ok(decoded) => decoded,
            Err(error) => return Ok((codec::unreadable(request, error), Duration::ZERO)),
        };
        let (answer, faults, number) = self.change(|world| {
            let mut call = Call {
                at: world.now,
                caller: caller.into(),
                service: service.name.into(),
                changing: service.is_changing(&action, Params(&params)),
                action: action.clone(),
                params,
                error: None,
            };
            let faults = world.faults_for(&call);
            let throttled = world.rates.as_mut().is_some_and(|rates| !rates.admit(&call)).then_some(Fault::Throttle);
            let denied = (!access::admit(world, &call)).then_some(Fault::Deny);
            let answer =
                match throttled.iter().chain(&denied).chain(&faults).find_map(|fault| service.error_for(*fault)) {
                    Some(error) => Err(error),
                    None => dispatch(world, service, &action, &call.params, &faults),
                };
            call.error = answer.as_ref().err().map(|error| error.code.clone());
            world.calls.push(call);
            (answer, faults, world.calls.len())
        });
        if faults.contains(&Fault::KillCaller) {
            Err(Silence::CallerKilled)
        } else if faults.contains(&Fault::LoseReply) {
            Err(Silence::ReplyLost)
        } else {
            let delays =
                faults.iter().map(|fault| if let Fault::Slow(delay) = fault { *delay } else { Duration::ZERO });
            Ok((codec::encode(service.protocol, &action, answer, &format!("call-{number}")), delays.sum()))
        }
    }
}

fn dispatch(world: &mut World, service: &Service, action: &str, params: &Value, faults: &[Fault]) -> Answer {
    let lag = faults.iter().filter_map(|fault| if let Fault::Stale(lag) = fault { Some(*lag) } else { None }).max();
    let request = Request { action, params: Params(params), faults, as_of: world.now - lag.unwrap_or_default() };
    (service.handle)(world, &request)
}

fn dynamodb(world: &mut World, request: &Request) -> Answer {
    let params = request.params.0;
    match request.action {
        "GetItem" => world.table.get(params),
        "BatchGetItem" => world.table.get_batch(params, request.faults.contains(&Fault::ShortPages)),
        "Query" => world.table.query(params, request.faults.contains(&Fault::ShortPages)),
        "TransactWriteItems" => world.table.transact(params, world.now, request.faults.contains(&Fault::Conflict)),
        _ => request.unknown(),
    }
}
