//! The demo application: 200 on any admitted path, with identity from `X-Demo-*` headers.

use std::error::Error;

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Extension, Router, middleware};
use ratecore_tower::policy::Standing;
use ratecore_tower::policy::ratecore::Clock;
use ratecore_tower::{Cost, Identity, Meter, Policies, RateLimitLayer, Status};

/// Each of `attachments` is `PREFIX=POLICY`, and serves everything under the prefix with the policy.
pub(crate) fn build<C: Clock + Clone + Send + Sync + 'static>(
    policies: Policies<C>,
    attachments: &[impl AsRef<str>],
) -> Result<Router, Box<dyn Error>> {
    let limited_by = |layer| Router::new().fallback(answer).layer(layer);
    let layer = RateLimitLayer::new(policies.clone());
    let mut app = limited_by(layer.clone());
    let mut prefixes = Vec::new();
    for attachment in attachments.iter().map(AsRef::as_ref) {
        let (prefix, policy) = split(attachment)
            .ok_or_else(|| format!("--attach {attachment:?} is not like /internal=POLICY"))?;
        // axum panics at a route that it already has.
        if prefixes.contains(&prefix) {
            return Err(format!("--attach names {prefix} twice").into());
        }
        prefixes.push(prefix);
        app = app.nest_service(prefix, limited_by(layer.for_policy(policy)?));
    }
    let app = app
        .route("/usage", get(async move |request| usage(&layer, request).await))
        .route("/refused", get(async move || most_refused(&policies)));
    Ok(app.layer(middleware::map_request(identify)))
}

async fn usage<C: Clock>(
    layer: &RateLimitLayer<C>,
    request: Request,
) -> Result<String, StatusCode> {
    let standings = layer.standing(&request).ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
    drop(request);
    let line = |it: Standing| {
        format!("{}: {} of {}\n", it.limit, it.decision.remaining(), it.decision.limit())
    };
    Ok(standings.await.into_iter().map(line).collect())
}

fn most_refused<C: Clock>(policies: &Policies<C>) -> String {
    let refused = policies.most_refused().into_values().flatten();
    refused.map(|it| format!("{}: {}, {} times\n", it.limit, it.caller, it.count)).collect()
}

fn number_in(headers: &HeaderMap, name: &str) -> Option<u64> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

fn split(attachment: &str) -> Option<(&str, &str)> {
    let (prefix, policy) = attachment.split_once('=')?;
    let prefix = prefix.trim_end_matches('/');
    (prefix.starts_with('/') && !prefix.contains(['{', '}', '*', ':'])).then_some((prefix, policy))
}

async fn identify(mut request: Request) -> Request {
    let mut identity = Identity::default();
    for (name, value) in request.headers() {
        if let Some(attribute) = name.as_str().strip_prefix("x-demo-") {
            identity =
                identity.with(attribute.to_owned(), String::from_utf8_lossy(value.as_bytes()));
        }
    }
    request.extensions_mut().insert(identity);
    if let Some(estimate) = number_in(request.headers(), "x-demo-cost") {
        request.extensions_mut().insert(Cost(estimate));
    }
    request
}

async fn answer(
    status: Option<Extension<Status>>,
    meter: Option<Extension<Meter>>,
    headers: HeaderMap,
) -> (StatusCode, &'static str) {
    if let Some((meter, cost)) = meter.zip(number_in(&headers, "x-demo-real-cost")) {
        meter.settle(cost);
    }
    let asked =
        headers.get("x-demo-status").and_then(|code| StatusCode::from_bytes(code.as_bytes()).ok());
    let needs_challenge = status.is_some_and(|status| status.needs_challenge);
    (
        asked.unwrap_or(StatusCode::OK),
        if needs_challenge { "ok, after a CAPTCHA\n" } else { "ok\n" },
    )
}
