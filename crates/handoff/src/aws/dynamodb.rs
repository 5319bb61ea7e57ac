//! The ledger's storage: consistent reads, and transactions that are conditional on each item's revision.

use std::collections::HashMap;
use std::time::Duration;

use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes, Put, TransactWriteItem};

use super::Aws;
use super::call::pages;
use crate::model::{Error, Result, Time};

/// DynamoDB's limit for a batch of reads.
pub const MAX_KEYS: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    fn attributes(&self) -> HashMap<String, AttributeValue> {
        [("pk", &self.partition), ("sk", &self.sort)]
            .map(|(name, text)| (name.into(), AttributeValue::S(text.clone())))
            .into()
    }
}

#[derive(Clone, Debug)]
pub struct Item {
    pub key: Key,
    pub format: u64,
    pub revision: u64,
    pub body: String,
    /// When DynamoDB may delete it. It is not read back.
    pub expires: Option<Time>,
}

impl Aws {
    /// Those of at most [`MAX_KEYS`] items that exist. A busy table may leave some of them for another call.
    pub async fn get_items(&self, table: &str, keys: &[Key]) -> Result<Vec<Item>> {
        let keys = KeysAndAttributes::builder()
            .consistent_read(true)
            .set_keys(Some(keys.iter().map(Key::attributes).collect()));
        let (mut items, mut left) = (Vec::new(), Some(keys.build().expect("the keys are set")));
        while let Some(keys) = left {
            let request = self.dynamodb().batch_get_item().request_items(table, keys);
            let reply = self.call("BatchGetItem", || request.clone().send()).await?;
            items.extend(reply.responses().into_iter().flat_map(HashMap::values).flatten().map(item));
            left = reply
                .unprocessed_keys
                .and_then(|mut tables| tables.remove(table))
                .filter(|left| !left.keys().is_empty());
            if left.is_some() {
                tokio::time::sleep(self.jitter(Duration::from_millis(100))).await;
            }
        }
        items.into_iter().collect()
    }

    pub async fn query(&self, table: &str, partition: &str) -> Result<Vec<Item>> {
        let request =
            self.dynamodb().query().table_name(table).consistent_read(true).key_condition_expression("pk = :pk");
        let request = request.expression_attribute_values(":pk", AttributeValue::S(partition.to_owned()));
        let page = |start| async {
            let request = request.clone().set_exclusive_start_key(start);
            let page = self.call("Query", || request.clone().send()).await?;
            Ok((page.items().iter().map(item).collect::<Result<_>>()?, page.last_evaluated_key))
        };
        pages(page).await
    }

    /// Writes each item as the revision after its own, or fails with `Conflict` and writes none.
    pub async fn put_items(&self, table: &str, items: Vec<Item>) -> Result<()> {
        // With a token, a repeat after a lost reply succeeds instead of failing against its own first try.
        let token = format!("{:016x}{:016x}", self.random(), self.now().0);
        let writes = items.into_iter().map(|item| TransactWriteItem::builder().put(put(table, item)).build());
        let request = self
            .dynamodb()
            .transact_write_items()
            .client_request_token(token)
            .set_transact_items(Some(writes.collect()));
        let send = || async {
            match request.clone().send().await {
                Err(error) if error.as_service_error().is_some_and(failed_condition) => Ok(false),
                reply => reply.map(|_| true),
            }
        };
        if self.call("TransactWriteItems", send).await? { Ok(()) } else { Err(Error::Conflict) }
    }
}

/// A transaction is also cancelled for passing reasons, such as another one in progress.
fn failed_condition(error: &TransactWriteItemsError) -> bool {
    matches!(error, TransactWriteItemsError::TransactionCanceledException(cancelled)
        if cancelled.cancellation_reasons().iter().any(|reason| reason.code() == Some("ConditionalCheckFailed")))
}

fn put(table: &str, item: Item) -> Put {
    let number = |value: u64| AttributeValue::N(value.to_string());
    let put = Put::builder()
        .table_name(table)
        .set_item(Some(item.key.attributes()))
        .item("format", number(item.format))
        .item("revision", number(item.revision + 1))
        .item("body", AttributeValue::S(item.body));
    let put = match item.expires {
        Some(time) => put.item("expires", number(time.0 / 1000)),
        None => put,
    };
    let put = match item.revision {
        0 => put.condition_expression("attribute_not_exists(pk)"),
        read => put
            .condition_expression("#revision = :read")
            .expression_attribute_names("#revision", "revision")
            .expression_attribute_values(":read", number(read)),
    };
    put.build().expect("the table and the item are set")
}

fn item(attributes: &HashMap<String, AttributeValue>) -> Result<Item> {
    let text = |name: &str| attributes.get(name)?.as_s().ok().cloned();
    let number = |name: &str| attributes.get(name)?.as_n().ok()?.parse().ok();
    let read = || {
        let key = Key { partition: text("pk")?, sort: text("sk")? };
        Some(Item { key, format: number("format")?, revision: number("revision")?, body: text("body")?, expires: None })
    };
    read().ok_or_else(|| Error::Ledger(format!("the item {:?} {:?} is not one of ours", text("pk"), text("sk"))))
}
