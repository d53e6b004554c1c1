//! Usage that outlives the process.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use metrics_exporter_prometheus::PrometheusBuilder;
use ratecore::ManualClock;
use ratecore_policy::config::Override;
use ratecore_policy::{Error, Outcome, Policies};
use tempfile::TempDir;

use crate::support::{App, Call, START, api, assert_mentions, call};

const DAILY: &str = "rate = '10/day'\nkey = 'user'\n[block]\nafter = '5/min'\nduration = '2h'\n";

struct Host(TempDir);

impl Host {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("usage.bin")
    }

    fn config(&self, settings: &str) -> String {
        format!("state = {{ file = {:?}, interval = '20ms' }}\n{}", self.file(), api(settings))
    }

    fn try_start(&self, hours_in: u64, settings: &str) -> Result<App, Error> {
        let clock = Arc::new(ManualClock::new());
        let now = UNIX_EPOCH + Duration::from_secs(START + hours_in * 3_600);
        let config = self.config(settings).parse()?;
        Ok(App { policies: Policies::with_clock(&config, Arc::clone(&clock), now)?, clock })
    }

    fn start(&self, hours_in: u64, settings: &str) -> App {
        self.try_start(hours_in, settings).unwrap()
    }
}

fn user(name: &str) -> Call {
    call("/").with("user", name)
}

fn raise(name: &str) -> Override {
    let key = [("user".into(), name.into())].into();
    Override { limit: "api".into(), key, rate: "20/day".parse().unwrap(), ..Override::default() }
}

fn use_a_little(app: &App) {
    app.policies.set_override(&raise("raised")).unwrap();
    assert!((0..4).all(|_| app.admits(&user("alice")) && app.admits(&user("raised"))));
    (0..15).for_each(|_| _ = app.admits(&user("pest").by("198.51.100.1")));
}

fn assert_goes_on(app: &App) {
    assert_eq!([app.drain(&user("alice")), app.drain(&user("raised"))], [6, 16]);
    assert_eq!(app.outcome(&user("new").by("198.51.100.1")), Some(Outcome::Blocked));
    assert_mentions(app.table(), &["user raised"]);
    assert!(app.policies.remove_override("api", &[("user", "raised")]).unwrap());
}

#[test]
fn usage_overrides_and_blocks_go_on_and_time_passes_meanwhile() {
    let host = Host::new();
    use_a_little(&host.start(0, DAILY));
    assert_goes_on(&host.start(1, DAILY));
    assert_eq!(host.start(26, DAILY).drain(&user("alice").by("198.51.100.1")), 10);
}

/// Never edit the file.
#[test]
fn format_1_opens_whole() {
    let host = Host::new();
    fs::write(host.file(), include_bytes!("state_format_1.bin")).unwrap();
    assert_goes_on(&host.start(1, DAILY));
}

#[test]
fn the_next_configuration_has_the_say() {
    let host = Host::new();
    let blocked =
        |name| format!("[[override]]\nlimit = 'api'\nkey.user = '{name}'\nrate = 'blocked'\n");
    let gone = "[policy.gone]\nrate = '1/day'\nkey = 'ip'\n";
    use_a_little(&host.start(0, &[DAILY, gone, &blocked("freed"), &blocked("kept")].concat()));

    let app = host.start(0, &["rate = '12/day'\nkey = 'user'\n", &blocked("kept")].concat());
    assert_eq!(["alice", "freed", "kept"].map(|name| app.drain(&user(name))), [8, 12, 0]);
}

#[test]
fn windows_turn_when_they_would_have() {
    for (settings, hours) in [
        ("algorithm = 'fixed-window'", 24),
        ("algorithm = 'fixed-window'\nalign = 'utc'", 25),
        ("calendar = 'Asia/Tokyo'", 16),
    ] {
        let (host, settings) = (Host::new(), format!("rate = '10/day'\nkey = 'user'\n{settings}"));
        drop(host.start(0, &settings));
        host.start(2, &settings).drain(&user("a"));
        let verdict = host.start(7, &settings).check(&user("a"));
        assert_eq!(verdict.rejection().unwrap().retry_after_seconds(), Some((hours - 7) * 3_600));
    }
}

#[test]
fn a_file_has_one_owner_who_alone_can_read_it() {
    let host = Host::new();
    let first = host.start(0, DAILY);
    assert_mentions(host.try_start(0, DAILY).err().unwrap(), &["usage.bin", "another process"]);
    drop(first);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&host.file().metadata().unwrap()) & 0o777,
        0o600
    );
    host.start(0, DAILY);
}

#[test]
fn a_file_that_is_not_sound_stops_start_up_and_is_left_alone() {
    let host = Host::new();
    use_a_little(&host.start(0, DAILY));
    let good = fs::read(host.file()).unwrap();
    let cut = (0..good.len()).step_by(7).map(|length| good[..length].to_vec());
    let flipped = (0..good.len()).step_by(3).map(|at| {
        let mut bytes = good.clone();
        bytes[at] ^= 0x10;
        bytes
    });
    for bad in cut.chain(flipped) {
        fs::write(host.file(), &bad).unwrap();
        assert_mentions(host.try_start(0, DAILY).err().unwrap(), &["usage.bin", "move the file"]);
        assert_eq!(fs::read(host.file()).unwrap(), bad);
    }
}

#[test]
fn a_failed_save_is_counted_and_keeps_the_last_file_while_requests_go_on() {
    let (host, recorder) = (Host::new(), PrometheusBuilder::new().build_recorder());
    let app = host.start(0, DAILY);
    use_a_little(&app);
    app.policies.save().unwrap();
    fs::create_dir(host.0.path().join("usage.bin.tmp")).unwrap();
    assert!(metrics::with_local_recorder(&recorder, || app.policies.save()).is_err());
    assert_mentions(recorder.handle().render(), &["ratecore_state_save_failures_total 1"]);
    assert!(app.admits(&user("alice")));
    drop(app);
    assert_goes_on(&host.start(1, DAILY));
}

#[test]
fn on_the_system_clock_it_saves_by_itself() {
    let (host, deadline) = (Host::new(), Instant::now() + Duration::from_secs(30));
    let policies = Policies::new(&host.config(DAILY).parse().unwrap()).unwrap();
    policies.set_override(&raise("raised")).unwrap();
    while !fs::read(host.file()).is_ok_and(|it| String::from_utf8_lossy(&it).contains("raised")) {
        assert!(Instant::now() < deadline);
        std::thread::yield_now();
    }
}

#[test]
fn settings_that_cannot_work_say_why() {
    let host = Host::new();
    for (state, advice) in [
        ("state.file = ''".into(), "a file's path"),
        (format!("state.file = {:?}", host.0.path().join("no/such")), "no/such"),
        ("state = { file = 'x', interval = '0s' }".into(), "above zero"),
        ("state.file = 'x'\nstore.url = 'redis://127.0.0.1:1'".into(), "drop one of the two"),
    ] {
        let config = format!("{state}\n{}", api(DAILY)).parse().unwrap();
        assert_mentions(App::start(&config).err().unwrap(), &[advice]);
    }
    assert_mentions(host.start(0, DAILY).reload(&api(DAILY)).unwrap_err(), &["without a restart"]);
}
