package fault

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// Player is a finding that is to be made to happen again.
type Player struct {
	Code    *source.Code
	Finding result.Finding
	Recipe  Recipe
	Log     io.Writer
	// Plain returns a run with no fault, as far as a test.
	Plain func(test string) (*trace.Run, error)
}

// Script is the runs of a replay.
type Script struct {
	// Orders has those of each run. The last are used again for any further run.
	Orders []map[string]probe.Order
	// Read says what a run shows.
	Read func(*trace.Run) Reading
	// Passed describes so many runs that have each read Passed.
	Passed func(runs int) string
	// Settled, if it is set, makes every run needless.
	Settled *Reading
}

// Reading is what a run of a replay shows, and the same in words.
type Reading struct {
	Result Result
	Why    string
	// Below says that the test has failed further down than the finding's line. Past says that it has gone through that
	// line and made a further write, so that the failure is no mere sibling of the finding's.
	Below, Past bool
}

// Result is what a replay, or one run of it, comes to.
type Result int

// The results. The last two are only of one run.
const (
	Reproduced Result = iota
	Survived          // the fault happened, and the test passed
	Unknown
	Passed   // it has survived, if enough runs say so
	Doubtful // another run may tell
)

// Reads returns a reading with a formatted text.
func (r Result) Reads(format string, args ...any) Reading {
	return Reading{Result: r, Why: fmt.Sprintf(format, args...)}
}

// Settles returns the script that needs no run.
func (r Reading) Settles() Script { return Script{Settled: &r} }

// Repeat returns the script that runs until the test fails at the finding's line. under describes the fault, in words
// that follow "it failed". applied reports whether the fault has happened in a run.
func (p Player) Repeat(orders map[string]probe.Order, under string, applied func(*trace.Run, trace.Outcomes) bool) Script {
	r := p.Recipe
	location, _ := r.Asserts.Follow(p.Code, r.Location)
	rewritten := location == "" && r.Location != ""
	read := func(run *trace.Run) Reading {
		outcomes := run.Outcomes()
		o, happened := outcomes.Of(r.Test), applied(run, outcomes)
		first := slices.IndexFunc(outcomes, func(o trace.Outcome) bool { return o.Failure != nil })
		switch {
		case o == nil && first < 0:
			return Unknown.Reads("%q didn't run; if it has been renamed, hunt again", r.Test)
		case o == nil:
			return Doubtful.Reads("%q didn't run: another test failed first, or it has been renamed", r.Test)
		case o.Failure != nil && (o.Failure.Location == location || rewritten && happened && outcomes[first].Test == r.Test):
			return Reproduced.Reads("%q failed at %s %s", r.Test, cmp.Or(o.Failure.Location, "no known line"), under)
		case o.Failure != nil && isBelow(o.Failure.InTest(), location):
			reading := Doubtful.Reads("%q failed %s, at %s, below the finding's line", r.Test, under, o.Failure.InTest())
			if happened && writesAfter(run, r.Test, location) {
				reading = Doubtful.Reads("%q got past %s %s, and then failed at %s, which may be another race", r.Test, location, under, o.Failure.InTest())
				reading.Past = true
			}
			reading.Below = true
			return reading
		case o.Failure != nil:
			return Doubtful.Reads("%q failed, but not in the way of the finding", r.Test)
		case !happened:
			return Doubtful.Reads("%q passed, but the fault didn't reach all that it should; hunt again", r.Test)
		}
		return Reading{Result: Passed}
	}
	passed := func(runs int) string { return fmt.Sprintf("%q passed %d times of %[2]d %s", r.Test, runs, under) }
	return Script{Orders: []map[string]probe.Order{orders}, Read: read, Passed: passed}
}

func isBelow(location, other string) bool {
	file, line := gotest.SplitLocation(location)
	otherFile, otherLine := gotest.SplitLocation(other)
	return file == otherFile && line > otherLine
}

// writesAfter reports whether a test has gone through a line and, before it failed, sent a further write.
func writesAfter(run *trace.Run, test, location string) bool {
	var passed time.Time
	failedAt := run.FailedAt(test)
	for _, r := range run.Records {
		through := slices.ContainsFunc(r.Frames, func(f call.Frame) bool { return f.At == location })
		switch {
		case r.During != test || r.Caller != call.ByTest || r.Start.After(failedAt):
		case through:
			passed = r.End
		case !passed.IsZero() && r.IsRequest() && !r.Reads() && !r.DryRun && r.Start.After(passed):
			return true
		}
	}
	return false
}
