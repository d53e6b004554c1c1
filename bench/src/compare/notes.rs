//! How to read each table.

pub(super) const RIVALS: &str = "\
- rate-net reads another clock, the operating system's, where the others read the processor's counter.
- The floor is one clock read and one successful CAS. \
Threads share its word only when they are admitted on a single key, and then back off as ratecore does.
- `new` grows to 1 M keys. `stall` is the longest check while growing to 10 M, best of three. \
`heap` is bytes requested from the allocator, averaged over sizes from 100,000 to 5 M keys.
- Settings are the defaults, except that rate-net's key cap is raised where it could not hold \
a row's keys, and ratecore's memory budget is lifted for `heap`.";

pub(super) const INPUTS: &str = "\
- The floor is as for the `gcra/` rows, and for `tower` as for the `http/` rows.
- `ipv6` has 100 hosts in each /64. With 500,000 its table is near the size of a last-level cache; \
that row is not in the means.
- `email` is 13 to 59 bytes long, and `lengths` 1 to 2,000. \
Tuples are one of 100 tenants and a user. ratecore takes `(&str, u64)`, and governor borrows a \
`(String, u64)` that was built in advance.
- `shifting` calls any of 10,000 hot keys, and trades one for a cold one every eight calls.
- In `mostly-new`, nine calls in ten bring a new key, and each round starts from 10,000 known ones. \
No key refills, so governor's optional `retain_recent` would free nothing, and is not called.
- With more threads than cores, the time per call includes the wait for a core.
- `fields` reads all of ratecore's decision. governor has `StateInformationMiddleware`, and its \
caller reads the quota and either the remaining burst or the wait, which takes a second clock read.
- governor makes its plain check beside `any-algorithm` and `batch`, which is per key, in batches of 32.
- In `os-clock`, ratecore reads `Instant`, as it does on a host whose counter it cannot use. The \
others keep their default clocks. The row is not in the means.
- `policy` is a decision with no layer. Users are e-mail addresses, which tower_governor copies \
from the request, since its keys are owned. In `tower-ipv6` each client has its own /64.";

pub(super) const LATENCY: &str = "\
- Each call is timed alone, between two fenced reads of the processor's counter, so calls do not \
overlap as they do in the other tables. Every figure includes what `timer` shows for a call that \
does nothing, which brings ratios closer to 1. None is finer than the counter's step.
- The inputs are those of the `input/` rows. A thread makes its next call when the last returns, so \
a pause counts once, however long.
- `batch` is a whole batch of 32. `tower` is a whole request, and its floor is one with no layer.";

pub(super) const ALGORITHMS: &str = "\
- The baseline is ratecore's GCRA on the same requests, rate and burst, with its interval rounded \
to whole nanoseconds. rate-net reads the operating system's clock.
- Quotas: token bucket 20/s holding 100, fixed window 60/min, one-word window 5/min in 4 segments, \
wide window 1,000/min in 10, log 120/min, fractional GCRA 30/s. rate-net meets both sliding \
windows with its weighted counter.
- Every check reads its side's real clock, but is decided by a time that advances with the \
requests, so all sides see the same traffic and turnover whatever their speed. Each of 10,000 keys \
calls at half its quota, rounded down, and each of 1 M twice a period. \
For `denied`, keys then spend all they have and time stops.
- In the `opening` rows every call opens a segment of a window of 1,000/min. A key's calls are 1 to \
3 segments apart in `window-12`, and 1 to 5 in `strict-60`, at random.
- governor has only GCRA, so it runs the baseline's quota.
- `heap` is bytes requested per key, averaged over sizes from 100,000 to 5 M keys. \
`full-heap` is the same once every key has \
used every segment, or all 120 entries of its log, over sizes from 50,000 to 100,000 keys.";

pub(super) const VERBS: &str = "\
- The baseline is ratecore's plain check on the same requests.
- `three-limits` is GCRA and a daily fixed window for each key, and one GCRA for all. \
For `denied`, the first of them refuses.
- `plan` passes another quota with each request. In `usage-set-aside` each key is under a quota that it \
has just changed to, and keeps its earlier usage too.
- The override rows give every key another quota, and `changed-quota` follows one `set_quota`. \
`refund` is a refundable check and its refund. `batch` is per key, in batches of 32.
- `wait` and `wait-async` never have to sleep. `reset` is a check and a reset, `set-override` replaces an override, \
and `remove-override` sets one and removes it. `set-quota` and `stats` are one call, divided by the \
number of keys.
- `in-flight` takes a permit and drops it. The semaphores are \
tokio's, in a `DashMap` with ahash, and give owned permits. They need the `waiting` feature.
- `caller-time` reads no clock: every call converts the same `Duration`, loaded from memory. \
Its floor is a lone successful CAS.";

pub(super) const HTTP: &str = "\
- The floor makes a request, passes it to a service that answers 200 at once, and drops the \
response. A layer's figure is the time that it adds to the floor's. `headers` is a layer that limits nothing and \
writes three constant headers.
- 10,000 clients are known by a user's name, the peer's address, or `X-Forwarded-For` from one proxy, which \
only ratecore checks that it trusts. No logger or metrics recorder is installed.
- Both layers have their headers on. ratecore writes three when it admits and five when it denies, \
and tower_governor two and four. Only ratecore leaves its decision in the request's extensions.
- tower_governor makes a new clock for each denial. That runs CPUID, which takes microseconds in a \
virtual machine, so expect a smaller lead on bare metal.
- `default` names no algorithm, so ratecore keeps a strict window of 1,000 an hour. \
tower_governor has only GCRA.
- `routes` is a policy's decision with no layer, on requests spread over 1,000 routes, or over 10 \
for the baseline. Three routes in five have a parameter.";
