//! The server's clock is the authority.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ratecore::{CalendarWindow, FixedWindow, ManualClock, Rate, Zone};
use ratecore_redis::EPOCH;
use ratecore_redis_servers::Server;
use redis::{Script, Value};

use crate::support::{Limiter, only_name, open, open_on, run, shared};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(86_400);

#[test]
fn the_script_refuses_a_time_ahead_of_the_server_or_too_far_behind() {
    let Some(server) = Server::start() else { return };
    let script = Script::new(include_str!("../../src/script.lua"));
    let (now, max_lag) = (server_time(&server), 2 * MINUTE);

    for (at, is_timely) in [(now + MINUTE, false), (now - MINUTE, true), (now - 3 * MINUTE, false)]
    {
        let times = [at, max_lag].map(|time| (time.as_micros() as f64).to_be_bytes());
        // One group with no steps, whose count is in the reply only if the script went on.
        let mut call = script.key("key");
        let call = call.arg(times.as_flattened()).arg(&[1_u8, 0][..]);
        let reply: Vec<Value> = call.invoke(&mut server.connection()).unwrap();
        assert_eq!(reply.len() == 2, is_timely, "{at:?}: {reply:?}");
    }
}

#[test]
fn windows_turn_on_the_servers_clock_whenever_a_store_was_opened() {
    let Some(server) = Server::start() else { return };
    // The next turn is half a day away, whatever the time is now.
    let turn = server_time(&server) + DAY / 2;
    // The grid starts this long before the epoch, a whole number of days before the turn.
    let offset = 36_500 * DAY - (turn - EPOCH);
    let window = FixedWindow::new(Rate::per_day(5)).unwrap().with_offset(offset);

    for key in ["alice", "bob"] {
        let limiter: Limiter = open(&server.url()).limiter("api", window.into());
        let before = server_time(&server);
        let left = shared(limiter.check(key)).reset_after();
        let after = server_time(&server);
        // A write's time may trail the server's by a second.
        let earliest = before - Duration::from_secs(1);
        assert!((earliest..=after).contains(&(turn - left)), "{left:?} before {turn:?}");
    }
}

#[test]
fn a_calendar_turns_and_expires_on_the_servers_clock() {
    let Some(server) = Server::start() else { return };
    let week = CalendarWindow::new(Rate::per_week(5), Zone::UTC).unwrap();
    let limiter: Limiter = open(&server.url()).limiter("api", week.into());
    let left = shared(limiter.check("alice")).reset_after();
    let kept = Duration::from_millis(run(&server, &format!("PTTL {}", only_name(&server))));

    // The first Monday of 1970 was its fifth day.
    let past_monday = (server_time(&server) + left - 4 * DAY + MINUTE).as_secs() % (7 * 86_400);
    assert!((55..70).contains(&past_monday), "{past_monday}");
    assert!(kept.abs_diff(left) < MINUTE / 6, "{kept:?} for {left:?}");
}

#[test]
fn a_server_whose_clock_is_set_back_goes_on_with_the_later_day() {
    let Some(server) = Server::start() else { return };
    let (clock, day) =
        (Arc::new(ManualClock::new()), CalendarWindow::new(Rate::per_day(5), Zone::UTC));
    let limiter: Limiter = open_on(&clock, &server.url()).limiter("api", day.unwrap().into());
    clock.set(DAY + MINUTE);
    assert!(shared(limiter.check_n("alice", 3)).is_allowed());
    clock.set(DAY - MINUTE);
    let decisions = [(); 3].map(|()| shared(limiter.check("alice")).retry_after());
    assert_eq!(decisions, [None, None, Some(DAY + MINUTE)]);
}

#[test]
fn a_wait_that_one_store_gives_is_long_enough_at_another() {
    let Some(server) = Server::start() else { return };
    let window = FixedWindow::new("1/300ms".parse().unwrap()).unwrap();
    let [first, second]: [Limiter; 2] =
        [(); 2].map(|()| open(&server.url()).limiter("api", window.into()));

    let wait = (0..100).find_map(|_| shared(first.check("alice")).retry_after()).unwrap();
    // Each store's estimate of the time is behind by a part of a round trip.
    thread::sleep(wait + Duration::from_millis(250));
    assert!(shared(second.check("alice")).is_allowed());
}

fn server_time(server: &Server) -> Duration {
    let (seconds, micros) = run(server, "TIME");
    Duration::from_secs(seconds) + Duration::from_micros(micros)
}
