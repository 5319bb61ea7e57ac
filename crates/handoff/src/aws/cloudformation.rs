//! Finds the stack.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::types::Stack;

use super::Aws;
use super::call::pages;
use crate::model::{Error, Result};

impl Aws {
    /// Its parameters and its outputs.
    pub async fn stack_values(&self, stack: &str) -> Result<BTreeMap<String, String>> {
        let client = aws_sdk_cloudformation::Client::new(&self.config);
        let reply = match self.call("DescribeStacks", || client.describe_stacks().stack_name(stack).send()).await {
            Err(error) if error.is("ValidationError") => {
                return Err(Error::Setup(format!(
                    "There is no stack {stack:?} in this account and region. Deploy it, or name it with --stack."
                )));
            }
            reply => reply?,
        };
        Ok(reply.stacks().iter().flat_map(values).collect())
    }

    /// The same for every stack in the region, by its name.
    pub async fn all_stack_values(&self) -> Result<Vec<(String, BTreeMap<String, String>)>> {
        let client = aws_sdk_cloudformation::Client::new(&self.config);
        let page = |token| async {
            let request = client.describe_stacks().set_next_token(token);
            let page = self.call("DescribeStacks", || request.clone().send()).await?;
            let named = |stack: &Stack| Some((stack.stack_name()?.to_owned(), values(stack).collect()));
            Ok((page.stacks().iter().filter_map(named).collect(), page.next_token))
        };
        pages(page).await
    }
}

fn values(stack: &Stack) -> impl Iterator<Item = (String, String)> {
    let outputs = stack.outputs().iter().filter_map(|output| output.output_key().zip(output.output_value()));
    let parameters = stack.parameters().iter().filter_map(|given| given.parameter_key().zip(given.parameter_value()));
    parameters.chain(outputs).map(|(key, value)| (key.to_owned(), value.to_owned()))
}
