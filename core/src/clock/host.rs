//! Whether this host's counter can be trusted. `docs/platforms.md` gives the sources for the rule.

use std::env::consts::{ARCH, OS};
use std::fs::read_to_string;

/// Whether the counter may be read, and is expected to keep one pace on every core.
pub(super) fn counter_is_sound() -> bool {
    const CURRENT: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    const AVAILABLE: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";

    let read = |path| if is_linux(OS) { read_to_string(path).ok() } else { None };
    let (current, available) = (read(CURRENT), read(AVAILABLE));
    Host {
        os: OS,
        arch: ARCH,
        is_invariant: crate::raw::has_invariant_counter(),
        current_source: current.as_deref(),
        available_sources: available.as_deref(),
    }
    .counter_is_sound()
}

/// What a host says about itself.
#[derive(Debug)]
struct Host<'a> {
    os: &'a str,
    arch: &'a str,
    /// Whether the processor says that its counter keeps one pace in every power state.
    is_invariant: bool,
    /// The clock source that Linux uses, if sysfs could be read.
    current_source: Option<&'a str>,
    /// The clock sources that Linux could use, best first.
    available_sources: Option<&'a str>,
}

impl Host<'_> {
    fn counter_is_sound(&self) -> bool {
        match (self.os, self.arch) {
            // Without the kernel's verdict, as in a sandbox, only the processor's is left.
            (os, _) if is_linux(os) => self.linux_verdict().unwrap_or(self.is_invariant),
            // `mach_absolute_time` is itself the counter, read in user mode on any core.
            ("macos", _) => true,
            // Windows keeps time by an invariant TSC, and synchronises it between cores.
            ("windows", "x86_64") => self.is_invariant,
            // Nothing vouches for the counter. On iOS and on Windows for ARM, nothing even
            // promises that reading it will not fault.
            _ => false,
        }
    }

    fn linux_verdict(&self) -> Option<bool> {
        match self.current_source?.trim() {
            "" => None,
            // The kernel keeps its own time by the counter.
            source if is_counter(source) => Some(true),
            // A hypervisor's clock outranks even a good counter, so its use is no rejection. CPUID
            // is no guide either: most guests are on `kvm-clock` for want of the invariant bit.
            source if is_paravirtual(source) => self.available_sources.map(offers_counter),
            // Nobody takes a slow timer such as `hpet` unless the counter has been ruled out.
            _ => Some(false),
        }
    }
}

fn is_linux(os: &str) -> bool {
    matches!(os, "linux" | "android")
}

/// The TSC goes by `tsc-early` until the kernel has refined its rate, just after boot.
fn is_counter(source: &str) -> bool {
    matches!(source, "tsc" | "tsc-early" | "arch_sys_counter")
}

fn is_paravirtual(source: &str) -> bool {
    matches!(source, "kvm-clock" | "xen") || source.starts_with("hyperv_clocksource")
}

/// A tickless kernel drops a rejected counter from the list. One with a periodic tick keeps it,
/// but ranks it below `jiffies`, its last resort.
fn offers_counter(sources: &str) -> bool {
    sources.split_whitespace().take_while(|&source| source != "jiffies").any(is_counter)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the counter is used without the invariant bit, and with it.
    type Verdicts = [bool; 2];
    const ALWAYS: Verdicts = [true, true];
    const IF_INVARIANT: Verdicts = [false, true];
    const NEVER: Verdicts = [false, false];

    fn verdicts(os: &str, arch: &str, current: Option<&str>, available: Option<&str>) -> Verdicts {
        [false, true].map(|is_invariant| {
            Host { os, arch, is_invariant, current_source: current, available_sources: available }
                .counter_is_sound()
        })
    }

    #[test]
    fn linux_goes_by_the_kernels_verdict() {
        const HYPER_V: &str = "hyperv_clocksource_tsc_page\n";
        for (current, available, expected) in [
            // The kernel uses the counter.
            (Some("tsc\n"), Some("tsc hpet acpi_pm \n"), ALWAYS),
            (Some("tsc\n"), None, ALWAYS),
            (Some("tsc-early\n"), Some("tsc-early \n"), ALWAYS),
            (Some("arch_sys_counter\n"), Some("arch_sys_counter \n"), ALWAYS),
            // It prefers the hypervisor's clock.
            (Some("kvm-clock\n"), Some("kvm-clock tsc acpi_pm \n"), ALWAYS),
            (Some("kvm-clock\n"), Some("kvm-clock tsc refined-jiffies jiffies \n"), ALWAYS),
            (Some("xen\n"), Some("xen tsc hpet acpi_pm \n"), ALWAYS),
            (Some(HYPER_V), Some("hyperv_clocksource_tsc_page arch_sys_counter \n"), ALWAYS),
            (Some("hyperv_clocksource_msr\n"), Some("tsc hyperv_clocksource_msr \n"), ALWAYS),
            // It has rejected the counter, or been told to.
            (Some("kvm-clock\n"), Some("kvm-clock acpi_pm \n"), NEVER),
            (Some("kvm-clock\n"), Some("kvm-clock refined-jiffies jiffies tsc \n"), NEVER),
            (Some("xen\n"), Some("xen \n"), NEVER),
            (Some(HYPER_V), Some("hyperv_clocksource_tsc_page acpi_pm \n"), NEVER),
            (Some("hpet\n"), Some("hpet acpi_pm \n"), NEVER),
            (Some("hpet\n"), Some("tsc hpet acpi_pm \n"), NEVER),
            (Some("acpi_pm\n"), None, NEVER),
            // It does not say.
            (Some("kvm-clock\n"), None, IF_INVARIANT),
            (Some(""), Some(""), IF_INVARIANT),
            (None, None, IF_INVARIANT),
        ] {
            for os in ["linux", "android"] {
                let found = verdicts(os, "x86_64", current, available);
                assert_eq!(found, expected, "{os} on {current:?} of {available:?}");
            }
        }
    }

    #[test]
    fn other_systems_go_by_their_name_and_processor() {
        for (os, arch, expected) in [
            ("macos", "aarch64", ALWAYS),
            ("macos", "x86_64", ALWAYS),
            ("windows", "x86_64", IF_INVARIANT),
            ("windows", "aarch64", NEVER),
            ("ios", "aarch64", NEVER),
            ("freebsd", "x86_64", NEVER),
        ] {
            assert_eq!(verdicts(os, arch, None, None), expected, "{os} on {arch}");
        }
    }
}
