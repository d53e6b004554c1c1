//! Costs, plans and requests in flight, in memory and through Redis.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::{Extension, Router, middleware};
use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;
use ratecore_tower::policy::config::Override;
use ratecore_tower::policy::ratecore::Rate;
use ratecore_tower::{Identity, Meter, RateLimitLayer, Status};
use tokio::sync::mpsc;

use crate::harness::{
    Call, Clock, DAY, Demo, TRUST_LOOPBACK, config, in_both_stores, only_policy, policies, serve,
};
use crate::logs;

const GATEWAY: &str = include_str!("../../examples/policies/gateway.toml");
const CHAT: &str = "POST /v1/chat/completions";

fn acme(demo: &Demo, line: &str) -> Call {
    demo.call(line).with("tenant", "acme")
}

async fn usage(demo: &Demo) -> String {
    acme(demo, "/usage").send().await.body
}

#[tokio::test]
async fn the_gateway_charges_estimates_and_settles_the_real_cost() {
    in_both_stores(GATEWAY, async |file| {
        let demo = Demo::start(file).await;
        acme(&demo, CHAT).with("real-cost", "900").gets(200, 1).await;
        acme(&demo, CHAT).with("cost", "100").gets(200, 1).await;
        let expected = "chat: 58 of 60\nchat/in-flight: 4 of 4\nchat.monthly: 999000 of 1000000\n\
            chat.per-ip: 1198 of 1200\nchat.tokens: 5000 of 6000\nimages: 100 of 100\n";
        assert_eq!([usage(&demo).await, usage(&demo).await], [expected; 2]);

        acme(&demo, CHAT).with("real-cost", "5500").gets(200, 1).await;
        usage(&demo).await;
        let reply = acme(&demo, CHAT).with("cost", "0").admits(0).await;
        assert_eq!(reply.retry_after(), Some(6));
        assert_eq!(reply.headers["ratelimit"], r#""chat.tokens";r=0;t=6"#);
        assert_eq!(reply.headers["ratelimit-policy"], r#""chat.tokens";q=6000;w=60"#);
        assert_eq!(acme(&demo, CHAT).with("cost", "6001").admits(0).await.retry_after(), None);
        acme(&demo, "POST /v1/images").admits(20).await;
    })
    .await;
}

#[tokio::test]
async fn usage_follows_a_caller_from_plan_to_plan() {
    in_both_stores(GATEWAY, async |file| {
        let demo = Demo::start(file).await;
        let chat = acme(&demo, CHAT).with("cost", "1");
        chat.admits(60).await;
        let reply = chat.with("plan", "Pro").send().await;
        assert_eq!(reply.figures().map(|[limit, left, _]| (limit, left)), Some((600, 539)));
        assert_eq!(reply.headers["ratelimit-policy"], r#""chat";q=600"#);
        let unlimited = chat.with("plan", "internal").with("cost", "9000000").send().await;
        assert_eq!((unlimited.status, unlimited.figures().unwrap()[0]), (200, 1_200));
        chat.admits(0).await;
    })
    .await;
}

#[tokio::test]
async fn the_application_gives_a_caller_its_own_rate_and_anniversary() {
    let file = only_policy("rate = '2/month'\ncalendar = 'UTC'\nkey = 'user'");
    in_both_stores(&file, async |file| {
        let identify = async |mut request: Request| {
            let name = request.uri().path()[1..].to_owned();
            let identity = Identity::default().user(&name).rate(name, Rate::per_month(5));
            request.extensions_mut().insert(identity.anniversary(10));
            request
        };
        let app = Router::new()
            .fallback(async |status: Extension<Status>| status.limit.as_str())
            .layer(RateLimitLayer::new(policies(&config(file), Clock::default())));
        let client = serve(app.layer(middleware::map_request(identify))).await;

        assert_eq!(client.call("/only").send().await.body, "only");
        assert_eq!(client.call("/only").admits(4).await.retry_after(), Some(9 * DAY + DAY / 2));
        client.call("/typo").admits(2).await;
        assert_eq!(logs::take().matches("there is no limit").count(), 1);
    })
    .await;
}

#[tokio::test]
async fn each_address_of_a_range_has_its_override() {
    let overrides = [
        ("10.0.0.0/8", "'4/min'"),
        ("10.1.0.0/16", "'unlimited'"),
        ("10.1.0.9", "'blocked'"),
        ("2001:db8::/32", "'blocked'\nuntil = 2030-01-01T00:00:00Z"),
    ];
    let overrides = overrides.map(|(ip, rate)| {
        format!("[[override]]\nlimit = 'only'\nkey.ip = '{ip}'\nrate = {rate}\n")
    });
    let file =
        only_policy("rate = '2/min'\nkey = ['user', 'ip']") + &overrides.concat() + TRUST_LOOPBACK;
    in_both_stores(&file, async |file| {
        let demo = Demo::start(file).await;
        let from = |address| demo.call("/").ip(address);
        for (address, count) in
            [("10.2.0.1", 4), ("10.2.0.2", 4), ("11.0.0.1", 2), ("10.1.0.9", 0), ("2001:db8::1", 0)]
        {
            from(address).admits(count).await;
        }
        from("10.1.0.1").gets(200, 9).await;
        assert_eq!(from("10.1.0.1").send().await.figures(), None);
        from("10.1.0.1").with("user", "alice").admits(2).await;
        demo.advance(DAY);
        from("2001:db8::1").admits(2).await;

        let key = [("ip".into(), "10.0.0.0/8".into())].into();
        let range = Override { limit: "only".into(), key, ..Override::default() };
        assert!(
            demo.policies
                .set_override(&range)
                .unwrap_err()
                .to_string()
                .contains("only in the conf")
        );
    })
    .await;
}

/// A model's answer, of which each word that the test sends is a token.
struct Words(mpsc::UnboundedReceiver<&'static str>, Meter);

impl http_body::Body for Words {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let word = std::task::ready!(self.0.poll_recv(cx));
        Poll::Ready(word.inspect(|_| self.1.add(1)).map(|word| Ok(Frame::data(word.into()))))
    }
}

#[tokio::test]
async fn a_stream_holds_its_place_and_is_settled_when_it_ends_or_the_client_leaves() {
    let file = only_policy("rate = '100/h'\ncount = 'cost'\ncost = 30\nin_flight = 2\nkey = 'ip'");
    in_both_stores(&format!("response.ietf = 'draft-12'\n{file}"), async |file| {
        let policies = policies(&config(file), Clock::default());
        let (opened, mut streams) = mpsc::unbounded_channel();
        let answer = async move |Extension(meter)| {
            let (model, words) = mpsc::unbounded_channel();
            opened.send(model).unwrap();
            Body::new(Words(words, meter))
        };
        let layer = RateLimitLayer::new(policies.clone());
        let client = serve(Router::new().fallback(answer).layer(layer)).await;
        let open = || client.http.request(client.call("/").request);
        let has_left = async |expected| {
            let left = |limit| {
                policies.inspect(limit, &[("ip", "127.0.0.1")]).unwrap().standing.remaining()
            };
            let settled = async {
                while ["only", "only/in-flight"].map(left) != expected {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(20), settled).await.unwrap();
        };

        let (whole, mut cut_off) = (open().await.unwrap(), open().await.unwrap());
        assert_eq!(whole.headers()["ratelimit"], r#""only";a=70;w=3660"#);
        let third = client.call("/").admits(0).await;
        assert_eq!((third.retry_after(), third.figures()), (Some(1), None));
        assert_eq!(
            third.headers["ratelimit-policy"],
            r#""only/in-flight";q=2;qu="concurrent-requests""#
        );
        has_left([40, 0]).await;

        let (first, second) = (streams.recv().await.unwrap(), streams.recv().await.unwrap());
        (0..50).for_each(|_| first.send("word").unwrap());
        drop(first);
        assert_eq!(whole.collect().await.unwrap().to_bytes().len(), 200);
        has_left([20, 1]).await;

        second.send("word").unwrap();
        cut_off.frame().await.unwrap().unwrap();
        drop(cut_off);
        has_left([49, 2]).await;
    })
    .await;
}

#[tokio::test]
async fn the_most_refused_caller_stays_on_the_list_through_a_flood_and_then_fades() {
    in_both_stores(&only_policy("rate = '0/min'\nkey = 'user'"), async |file| {
        let demo = Demo::start(file).await;
        for number in 0..200 {
            let name = if number % 10 == 0 { "pest".into() } else { format!("{number}") };
            demo.call("/").with("user", &name).gets(429, 1).await;
        }
        let list = async || demo.call("/refused").send().await.body;
        assert!(list().await.starts_with("only: user pest, 20 times\n"));
        assert_eq!(list().await.lines().count(), 64);
        demo.advance(120);
        assert_eq!(list().await, "only: user pest, 5 times\n");
    })
    .await;
}
