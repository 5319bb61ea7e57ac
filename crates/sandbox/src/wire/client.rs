//! The fleet as the SDK's HTTP client.

use std::fmt;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use tokio::time::sleep;

use super::Silence;
use crate::Fleet;
use crate::machine::kill_this_invocation;

#[derive(Clone)]
struct Connector {
    fleet: Fleet,
    caller: String,
}

impl Fleet {
    /// A client whose calls are logged under `caller`, and take effect halfway through the round trip.
    pub fn http_client(&self, caller: &str) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(Connector { fleet: self.clone(), caller: caller.into() });
        http_client_fn(move |_, _| connector.clone())
    }
}

impl Connector {
    async fn send(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let request = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
        let one_way = self.fleet.latencies().round_trip / 2;
        sleep(one_way).await;
        let exchange = self.fleet.exchange(&self.caller, &request);
        if matches!(exchange, Err(Silence::CallerKilled)) {
            kill_this_invocation().await;
        }
        sleep(one_way).await;
        let (response, delay) = exchange.map_err(|_| ConnectorError::io("the connection was reset".into()))?;
        if !delay.is_zero() {
            sleep(delay).await;
        }
        response.map(SdkBody::from).try_into().map_err(|error| ConnectorError::other(Box::new(error), None))
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().send(request))
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the fleet, for {}", self.caller)
    }
}
