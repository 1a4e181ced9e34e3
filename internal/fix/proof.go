package fix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/faults/conflict"
	"github.com/flakekit/flakekit/internal/faults/delay"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/slowcontroller"
	"github.com/flakekit/flakekit/internal/faults/slowtest"
	"github.com/flakekit/flakekit/internal/faults/watchlag"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/replay"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

const (
	// mostPassTries is how often the tests around a patch may run before each has passed. They may be flaky too.
	mostPassTries = 3
	// mostSamples bounds the runs that compare a test's writes, on each side.
	mostSamples = 4
)

var (
	// errUnproven marks a patch that didn't hold, as opposed to a failure to try it.
	errUnproven = errors.New("its patch was taken back")
	// errOtherMeaning is for one that takes the wrong statements for the change, as its other styles would too.
	errOtherMeaning = fmt.Errorf("%w, as it changes what the test does", errUnproven)
	// errNoReference is for one that nothing can be compared with, and errTooNarrow for tests that may need others
	// to have run.
	errNoReference = fmt.Errorf("%w, as it can't be shown to keep what the test does", errUnproven)
	errTooNarrow   = fmt.Errorf("%w", errUnproven)
)

// version is a package, built with a patch or without it.
type version struct {
	pkg *gotest.Package
	at  place
}

// proof tries one patch on the tests of one package.
type proof struct {
	bench        *replay.Bench
	old, patched version
	// around holds the flags for all the tests that share code or state with the patch.
	around []string
	// finding is nil if the patch is not for a finding of this package.
	finding  *located
	restores bool // as in meaning

	// passed holds the tests that have passed with the patch, and failures says where others have failed.
	passed   map[string]bool
	failures map[string]string
	// clean says that the last run of the patched code has ended with no failure.
	clean bool
	// counted is how many tests and specs the runs around the patch have passed.
	counted int
	// meanings has one for each test that has run the patched lines.
	meanings map[string]*meaning
	// plain is a run of the patched code in which those have passed.
	plain *trace.Run
}

// within returns the proof anew, for the tests that those flags choose.
func (p *proof) within(around []string) proof {
	return proof{
		bench: p.bench, old: p.old, patched: p.patched, around: around, finding: p.finding, restores: p.restores,
		passed: map[string]bool{}, failures: map[string]string{}, meanings: map[string]*meaning{},
	}
}

// run returns what a fault has shown, if one was tried.
func (p *proof) run(ctx context.Context) (shown string, err error) {
	if p.finding != nil {
		for _, test := range p.finding.Tests {
			p.meanings[test] = &meaning{restores: p.restores}
		}
	}
	if err := p.screen(ctx); err != nil {
		return "", err
	}
	if err := p.checkPasses(ctx); err != nil {
		return "", err
	}
	if err := p.compareWrites(ctx); err != nil {
		return "", err
	}
	if p.finding != nil {
		return p.replay(ctx)
	}
	return p.forceConflicts(ctx)
}

// screen is for a new wait, which may be for something that only comes at about the right time. The finding's own delay
// needn't show that, so the test also gets those that a hunt would give it.
func (p *proof) screen(ctx context.Context) error {
	if p.finding == nil || len(waitsOf(p.finding.replay.Finding)) == 0 {
		return nil
	}
	var holds []probe.Hold
	for _, schedule := range []delay.Schedule{watchlag.Backward, slowcontroller.Backward, watchlag.Forward, slowcontroller.Forward, slowtest.AfterWrites} {
		holds = append(holds, probe.Hold{Schedule: schedule.Schedule, Stall: delay.Usual})
	}
	failed, err := p.bench.Screen(ctx, p.finding.replay, p.patched.pkg, holds, p.patched.at)
	if failed != nil {
		return fmt.Errorf("%w: with it, %s", errUnproven, failed.Why)
	}
	return err
}

func (p *proof) tests() []string { return slices.Sorted(maps.Keys(p.meanings)) }

// checkPasses runs the tests around the patch until each has passed that passes without it.
func (p *proof) checkPasses(ctx context.Context) error {
	passedBefore := map[string]bool{}
	lacking := func() []string {
		return slices.DeleteFunc(slices.Concat(p.tests(), slices.Sorted(maps.Keys(passedBefore))), func(test string) bool { return p.passed[test] })
	}
	for try := range mostPassTries {
		run, err := p.bench.Play(ctx, p.patched.pkg, p.around, nil, nil)
		if err != nil {
			return err
		}
		p.addPatched(run)
		if try == 0 {
			if err := p.narrow(ctx, run); err != nil {
				return err
			}
		}
		if p.clean {
			break
		}
		old, err := p.bench.Play(ctx, p.old.pkg, p.around, nil, nil)
		if err != nil {
			return err
		}
		addPasses(old, passedBefore)
		p.addOld(old)
		if len(lacking()) == 0 {
			break
		}
	}
	if len(lacking()) == 0 {
		return nil
	}
	test := lacking()[max(0, slices.IndexFunc(lacking(), func(test string) bool { return p.failures[test] != "" }))]
	switch {
	case p.failures[test] == "":
		return fmt.Errorf("%w: %q doesn't run", errTooNarrow, test)
	case !passedBefore[test]:
		return fmt.Errorf("%w: %q fails at %s with no fault, and it fails without the patch too", errTooNarrow, test, p.failures[test])
	}
	return fmt.Errorf("%w: with it, %q fails at %s with no fault", errUnproven, test, p.failures[test])
}

func addPasses(run *trace.Run, passed map[string]bool) {
	for _, o := range run.Outcomes() {
		if o.Failure == nil {
			passed[o.Test] = true
		}
	}
}

func (p *proof) addPatched(run *trace.Run) {
	p.clean = run.Ended
	for _, o := range run.Outcomes() {
		switch {
		case p.passed[o.Test]:
		case o.Failure != nil:
			p.failures[o.Test] = cmp.Or(o.Failure.Location, "no known line")
		case !o.Frame && !o.Parent:
			p.counted++
		}
		p.clean = p.clean && o.Failure == nil
	}
	addPasses(run, p.passed)
	maps.DeleteFunc(p.failures, func(test, _ string) bool { return p.passed[test] })
	for _, r := range run.Records {
		if p.patched.at.has(r) && p.meanings[r.During] == nil {
			p.meanings[r.During] = &meaning{restores: p.restores}
		}
	}
	all := true
	for test, m := range p.meanings {
		s, ran := sampleOf(run, test, p.patched.at)
		if ran && s.passed {
			m.patched = append(m.patched, s)
		}
		all = all && ran && s.passed
	}
	if all || p.plain == nil {
		p.plain = run
	}
}

func (p *proof) addOld(run *trace.Run) {
	for test, m := range p.meanings {
		if s, ran := sampleOf(run, test, p.old.at); ran {
			m.old = append(m.old, s)
		}
	}
}

// play runs a version as far as the tests that have run the patched lines.
func (p *proof) play(ctx context.Context, v version, acts map[string]probe.Act) (*trace.Run, error) {
	args, orders := p.around, map[string]probe.Order{}
	if p.finding != nil && len(p.meanings) == len(p.finding.Tests) {
		args = p.finding.Args
	}
	for test := range p.meanings {
		orders[test] = probe.Order{Patient: true, Act: acts[test]}
	}
	return p.bench.Play(ctx, v.pkg, args, orders, p.plain)
}

// compareWrites runs the old and the patched code in turn, so that no time is the same on just one side.
func (p *proof) compareWrites(ctx context.Context) error {
	var verdict error
	for round := 0; len(p.meanings) > 0 && round < mostSamples; round++ {
		if round > 0 {
			run, err := p.play(ctx, p.patched, nil)
			if err != nil {
				return err
			}
			p.addPatched(run)
		}
		var doubt bool
		if doubt, verdict = p.judge(); verdict == nil && !doubt {
			return nil
		}
		run, err := p.play(ctx, p.old, nil)
		if err != nil {
			return err
		}
		p.addOld(run)
		if doubt, verdict = p.judge(); verdict == nil && !doubt {
			return nil
		}
	}
	return verdict
}

// judge goes by the runs so far. doubt is as in meaning.difference.
func (p *proof) judge() (doubt bool, verdict error) {
	for _, test := range p.tests() {
		m := p.meanings[test]
		switch {
		case len(m.patched) < leastSamples:
			return false, fmt.Errorf("%w: with it, %q mostly fails with no fault", errUnproven, test)
		case p.finding == nil && len(passing(m.old)) < leastSamples:
			// Only a finding says why a test fails. Any other failure may be the test doing its job.
			return false, fmt.Errorf("%w: %q mostly fails as it is, and may be right to", errNoReference, test)
		case !m.comparable():
			return false, fmt.Errorf("%w: without it, %q doesn't get as far as the write", errNoReference, test)
		}
		difference, unsure := m.difference()
		if difference != "" {
			return false, fmt.Errorf("%w: in %q, %s", errOtherMeaning, test, difference)
		}
		doubt = doubt || unsure
	}
	return doubt, nil
}

func (p *proof) replay(ctx context.Context) (shown string, err error) {
	reading, runs, err := p.bench.Replay(ctx, p.finding.replay, p.patched.pkg, p.plain)
	switch {
	case err != nil:
		return "", err
	// One test may have the same race at several lines. A patch that only waits can't have caused the later failure.
	case reading.Past && len(waitsOf(p.finding.replay.Finding)) > 0:
	case reading.Result != fault.Survived:
		return "", fmt.Errorf("%w: with it, %s", errUnproven, reading.Why)
	}
	return "in the replay " + reading.Why, p.checkSurvives(runs...)
}

// forceConflicts gives each test's first update at the patch a real conflict.
func (p *proof) forceConflicts(ctx context.Context) (shown string, err error) {
	targets := map[string]probe.Act{}
	for _, w := range p.plain.Requests() {
		if p.patched.at.has(w) && w.Caller == call.ByTest && w.Lock != "" && targets[w.During].Fault == "" {
			targets[w.During] = conflict.Force(w)
		}
	}
	if len(targets) == 0 {
		return "", nil
	}
	for range mostPassTries {
		run, err := p.play(ctx, p.patched, targets)
		if err != nil {
			return "", err
		}
		for _, o := range run.Outcomes() {
			if o.Failure == nil && slices.ContainsFunc(o.Writes, func(w trace.Write) bool { return w.Fault != "" && w.Conflicted && w.Landed }) {
				delete(targets, o.Test)
			}
		}
		if err := p.checkSurvives(run); err != nil || len(targets) == 0 {
			return "its write landed after a real conflict", err
		}
	}
	return "", fmt.Errorf("%w: with it, %q still doesn't get its write past a conflict", errUnproven, slices.Min(slices.Collect(maps.Keys(targets))))
}

func (p *proof) checkSurvives(runs ...*trace.Run) error {
	for _, run := range runs {
		for _, test := range p.tests() {
			s, ran := sampleOf(run, test, p.patched.at)
			if !ran || !s.passed {
				continue
			}
			if lost := p.meanings[test].survives(s); lost != "" {
				return fmt.Errorf("%w: in %q, %s", errOtherMeaning, test, lost)
			}
		}
	}
	return nil
}
