# Compares two listings, the baseline and then the new one, and fails if they differ too much.
# A listing has a "# compiler" line, and then a name and its instructions per call on each line.

BEGIN {
    TOLERANCE = 5 # percent
    printf "%-20s %9s %9s %8s\n", "instructions/call", "baseline", "now", "change"
}

{ is_baseline = FILENAME == ARGV[1] }

/^# rustc / { compiler[is_baseline] = substr($0, 3) }
/^#/ || !NF { next }

is_baseline { baseline[$1] = $2; next }

!($1 in baseline) { fail($1 " is not in the baseline"); next }

{
    measured[$1]
    change = 100 * ($2 / baseline[$1] - 1)
    printf "%-20s %9.1f %9.1f %+7.1f%%\n", $1, baseline[$1], $2, change
    if (change > TOLERANCE) fail(sprintf("%s rose %.1f%%; the limit is %d%%", $1, change, TOLERANCE))
    if (change < -TOLERANCE) has_slack = 1
}

END {
    for (name in baseline) if (!(name in measured)) fail(name " is in the baseline but was not measured")

    if (compiler[1] != compiler[0]) print "note: the baseline is from " compiler[1] ", but this is " compiler[0]
    if (has_slack) print "note: some counts fell; renew the baseline to hold on to the gain"
    if (!errors) exit
    printf "%sIf that is intended, run `bench/instructions/run --renew` and commit the baseline.\n", errors
    exit 1
}

function fail(message) { errors = errors "error: " message "\n" }
