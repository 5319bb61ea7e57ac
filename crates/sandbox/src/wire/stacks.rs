//! CloudFormation, as far as the command line needs it to find a stack that runs in process.

use serde_json::json;

use super::Request;
use crate::world::World;
use crate::world::clock::iso;
use crate::world::error::{Answer, refuse};
use crate::{INSPECT, MACHINE_ARN};

pub fn handle(world: &mut World, request: &Request) -> Answer {
    if request.action != "DescribeStacks" {
        return request.unknown();
    }
    let describe = |name: &str, groups: &str| {
        let machine = MACHINE_ARN.replace(crate::serve::STACK, name);
        let outputs = [("StateMachineArn", &*machine), ("LedgerTable", "ledger"), ("InspectDocumentName", INSPECT)];
        json!({
            "StackName": name, "StackStatus": "CREATE_COMPLETE", "CreationTime": iso(world.now),
            "Parameters": [{"ParameterKey": "Groups", "ParameterValue": groups}],
            "Outputs": outputs.map(|(key, value)| json!({"OutputKey": key, "OutputValue": value})),
        })
    };
    let mut stacks = vec![describe(crate::serve::STACK, "")];
    match request.params.text("StackName") {
        None => stacks.extend(world.other_stacks.iter().map(|(name, groups)| describe(name, groups))),
        Some(crate::serve::STACK) => {}
        Some(name) => return refuse("ValidationError", format!("Stack with id {name} does not exist")),
    }
    Ok(json!({"Stacks": stacks}))
}
