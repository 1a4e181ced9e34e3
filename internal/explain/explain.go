// Package explain says why a test failed. A few causes can be read from the traces, and each of those has a file of its
// own. Any other is an order: something of the test's and something of a controller's came the wrong way round. An
// Inquiry proves that by enforcing the other order, and seeing the failure go.
package explain

import (
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// Input is a failure, with the runs to compare.
type Input struct {
	Failure gotest.Failure
	Failing *trace.Run
	// Passing is nil if the test has never passed.
	Passing *trace.Run
	// Earlier lists the tests before it that had to be disturbed for it to fail.
	Earlier []string
	// Polluter is the test that had to come before it, if one had to.
	Polluter gotest.Test
	Code     *source.Code
}

// Result is a diagnosis, with the rest of what a finding takes from the traces.
type Result struct {
	result.Diagnosis
	Advice string
	// Rivals are the controllers' lines that have a part in it.
	Rivals   []string
	Timeline []result.Step
	// Surplus describes the objects that a controller created beyond the usual, if that is the cause.
	Surplus string
	// LatePart is the part of a manager whose late start is to blame, as traces name it, or "".
	LatePart string
	// Amplifier is the delay that has made the failure come every time, if the finding has none of its own.
	// Amplified counts its runs.
	Amplifier experiment.Question
	Amplified experiment.Count
}

// rule returns nil unless the traces show its cause.
type rule func(*comparison) *finding

var (
	// plainRules are for what leaves nothing to try: an error that names its cause, or a sequence of tests.
	plainRules = []rule{dataRace, testOrder, outlivedItsTest, lostWrite, refusedAsNotReady}
	// misdeeds are for a write that is lost or doubled, or a read that is behind. A wait in the test might hide those.
	misdeeds = []rule{lostUpdate, droppedError, staleRead, repeatedCreate}
	// lastRules hold only if no order that the test could enforce has made the failure go.
	lastRules = []rule{repeatedPass, unwatchedKind, failedBeforeStart}
)

// finding is a cause, before it is put into a Result.
type finding struct {
	cause    result.Cause
	blame    result.Blame
	at       string
	why      string
	advice   string
	surplus  string
	latePart string
	waits    []result.Wait
	// evidence is empty if the trace shows the cause.
	evidence string
	// shown are the steps of the timeline that are particular to the cause.
	shown []step
	// complete says that shown is the whole timeline.
	complete bool
}

// read returns the finding of the first rule that applies.
func (c *comparison) read(rules []rule) Result {
	for _, rule := range rules {
		if f := rule(c); f != nil {
			return c.result(f)
		}
	}
	return c.result(unknown(c))
}

func (c *comparison) result(f *finding) Result {
	r := Result{
		Diagnosis: result.Diagnosis{Cause: f.cause, Blame: f.blame, At: f.at, Why: f.why, Evidence: f.evidence, Waits: f.waits},
		Advice:    f.advice, Surplus: f.surplus, LatePart: f.latePart, Timeline: c.timeline(f),
	}
	switch {
	case f.evidence != "":
		r.Proof = result.ProofIntervention
	case f.cause != result.CauseUnknown:
		r.Proof = result.ProofTrace
	}
	if c.check != nil && c.check.write() != nil {
		r.Error = c.check.write().Complaint
	}
	for _, s := range f.shown {
		if s.record != nil && s.record.Caller != call.ByTest && !s.record.Reads() && len(s.record.Frames) > 0 {
			r.Rivals = append(r.Rivals, c.Code.Site(s.record.Frames))
		}
	}
	slices.Sort(r.Rivals)
	r.Rivals = slices.Compact(r.Rivals)
	return r
}

// agreed takes what several pairs of runs show of one failure, and returns the diagnosis
// that most have. Two runs also differ by chance, so without a majority the cause is unknown.
func agreed(results []Result) Result {
	causes, lines := map[result.Cause]int{}, map[[2]string]int{}
	for _, r := range results {
		causes[r.Cause]++
		lines[[2]string{string(r.Cause), r.At}]++
	}
	votes := func(r Result) int { return lines[[2]string{string(r.Cause), r.At}] }
	var best *Result
	for i, r := range results {
		// Where the other runs show nothing, half is enough.
		n := causes[r.Cause]
		enough := 2*n > len(results) || 2*n == len(results) && n+causes[result.CauseUnknown] == len(results) && r.Cause != result.CauseUnknown
		if enough && (best == nil || votes(r) > votes(*best)) {
			best = &results[i]
		}
	}
	if best != nil {
		return *best
	}
	var names []string
	for _, r := range results {
		if r.Cause != result.CauseUnknown && !slices.Contains(names, string(r.Cause)) {
			names = append(names, string(r.Cause))
		}
	}
	first := results[0]
	why := "the failing runs don't agree: some look like " + strings.Join(names, ", and some like ")
	return Result{Diagnosis: result.Diagnosis{Cause: result.CauseUnknown, Blame: result.BlameUnknown, Why: why, Error: first.Error}, Rivals: first.Rivals, Timeline: first.Timeline}
}
