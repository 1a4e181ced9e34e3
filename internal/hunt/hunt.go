// Package hunt finds the tests of a suite that fail by chance, and why.
//
// Traced runs with no fault, the controls, show who writes and watches what. The faults then
// ask questions of single tests, and each further run, a trial, carries as many as fit.
// The answers go into the journal, from which the next questions and the report follow.
package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/baseline"
	"github.com/flakekit/flakekit/internal/code/changed"
	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/delay"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
)

const (
	// DefaultDelay is the longest stall that a hunt tries, unless it is told another.
	DefaultDelay = delay.Usual
	// A control that flakes hides the sites behind the failure, so there are several.
	controls   = 3
	mostShards = 1000
	unfinished = "the hunt didn't finish: go on with flakekit hunt --resume"
)

// Config is a hunt. Its Log must take writes from several goroutines.
type Config struct {
	repeat.Config
	// Faults are names from the faults package.
	Faults   []string
	Strict   bool
	MaxDelay time.Duration
	// Budget is 0 for the default, which depends on how long a run takes.
	Budget time.Duration
	// Since is a git ref. If it is set, only what has changed since then is hunted.
	Since string
	// Baseline is the path of a file of accepted findings, or is empty.
	Baseline string
	// Trials takes over from Progress when the controls are done. It may be nil.
	Trials func(Progress)

	accepted *baseline.File
	// resumed is what an earlier process has left of this hunt, or nil.
	resumed *progress

	// These are for tests. long replaces longSuite, repeating replaces longestRepeating, and compared gets each pair of runs that is diagnosed.
	long, repeating time.Duration
	compared        func(explain.Input)
}

// Progress is the state of a hunt whose controls are over.
type Progress struct {
	Done, Running   int // trials
	Elapsed, Budget time.Duration
	// Left is an estimate within the budget, or 0 if there is none.
	Left time.Duration
}

// Run hunts, and writes report.json. Errors are as for repeat.Run.
func Run(ctx context.Context, c Config) (*result.Report, error) {
	if c.Log == nil {
		c.Log = io.Discard
	}
	if c.resumed == nil {
		if err := outdir.Retire(c.Out, c.Dir); err != nil {
			return nil, err
		}
	}
	launcher, err := repeat.Launcher(ctx, c.Config, faults.Parts()...)
	if err != nil {
		return nil, err
	}
	defer launcher.Close()
	return c.run(ctx, launcher)
}

func (c Config) run(ctx context.Context, launcher *launch.Launcher) (*result.Report, error) {
	h, packages, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	for _, pkg := range h.toBuild {
		if _, err := launcher.Build(ctx, pkg, true); err != nil {
			return nil, err
		}
	}
	var controlsErr error
	if c.resumed != nil && c.resumed.Controls != nil {
		if c.resumed.finished {
			fmt.Fprintln(c.Log, "that hunt has finished already")
			return journal.Open(c.Out)
		}
		err = h.reload(ctx, launcher)
	} else if len(h.searches) > 0 {
		controlsErr = h.control(ctx, launcher, packages)
	} else {
		return h.nothingToHunt()
	}
	r := h.report
	if r == nil || err != nil {
		return nil, cmp.Or(err, controlsErr)
	}
	h.budget.settle(r.Load.RunSeconds * float64(len(h.searches)))
	r.Hunt.BudgetSeconds = h.budget.length.Seconds()
	release, err := outdir.Lock(r.Dir)
	if err != nil {
		return nil, err
	}
	defer release()
	if errors.Is(controlsErr, errBudget) {
		slowest := slices.MinFunc(h.searches, func(a, b *search) int { return len(a.controls) - len(b.controls) })
		r.Gaps = []string{fmt.Sprintf("%s; the plain runs that come first didn't finish, so no fault was tried: %s had made %d of its %d",
			h.budget.gap(), slowest.pkg.ImportPath, len(slowest.controls), controls)}
		return r, journal.WriteReport(r)
	}

	// Until the end, what is on disk must not pass for a clean hunt.
	err = errors.Join(controlsErr, journal.WriteReport(withGap(r, unfinished)))
	if err != nil {
		return withGap(r, unfinished), err
	}
	err = h.runTrials(ctx, launcher, remembering{h})
	h.resumable = err != nil || h.outOfBudget
	err = errors.Join(err, h.conclude())
	if err != nil {
		r = withGap(r, unfinished)
	}
	err = errors.Join(err, journal.WriteReport(r))
	if err == nil && !h.resumable {
		err = journal.Append(r.Dir, entry{Finished: true})
	}
	return r, err
}

// withGap returns a copy of a report that has one more.
func withGap(r *result.Report, gap string) *result.Report {
	r = copyOf(r)
	r.Gaps = append(r.Gaps, gap)
	return r
}

// begin settles what is to be hunted, before any run.
func (c Config) begin(ctx context.Context) (h *hunter, packages []*gotest.Package, err error) {
	if c.Shards > mostShards {
		return nil, nil, fmt.Errorf("a hunt has at most %d shards", mostShards)
	}
	if c.Shard < 0 || c.Shard >= max(c.Shards, 1) {
		return nil, nil, fmt.Errorf("there is no shard %d of %d: they count from 0, so the last is %d/%[2]d", c.Shard, c.Shards, c.Shards-1)
	}
	if c.Shards > 1 {
		c.Seed = cmp.Or(c.Seed, 1) // The shards must run the tests in one order.
	}
	c.Seed = cmp.Or(c.Seed, 1+rand.Int64N(1<<31-1)) // the same for controls, trials and replays
	c.MaxDelay = cmp.Or(c.MaxDelay, DefaultDelay)
	if len(c.Packages) == 0 {
		c.Packages = []string{"."}
	}
	if c.Baseline != "" {
		c.accepted, err = baseline.Read(c.Baseline)
	}
	h = &hunter{config: c, budget: budget{length: c.Budget}}
	var diff *changed.Diff
	if err == nil && c.Since != "" && c.resumed == nil {
		diff, err = changed.Since(ctx, c.Dir, c.Since)
	}
	if err != nil {
		return nil, nil, err
	}
	listing, err := gotest.List(ctx, repeat.BuildOptions(c.Config), c.Packages)
	if err == nil {
		err = h.newState(listing.Source)
	}
	if err != nil {
		return nil, nil, err
	}
	h.listing = listing
	packages = listing.Packages
	if diff != nil {
		h.choose(ctx, diff, packages)
	}
	h.newSearches(packages)
	h.tell(h.state.Chosen)
	return h, packages, cmp.Or(ctx.Err(), h.recordInputs(ctx))
}

func (h *hunter) newHunt(seconds float64) *result.Hunt {
	c := h.config
	hunt := &result.Hunt{
		Faults: c.Faults, Strict: c.Strict, MaxDelayMillis: c.MaxDelay.Milliseconds(), Dir: h.state.Dir, Source: h.state.Source, Seconds: seconds,
		Baseline: c.Baseline, Since: h.state.Since, Chosen: h.state.Chosen,
		Sites: []result.Site{}, Delays: []result.DelayTrial{}, Unconfirmed: []result.Unconfirmed{},
	}
	if c.Shards > 1 {
		hunt.Shards, hunt.Holds = c.Shards, []int{c.Shard}
	}
	return hunt
}

// nothingToHunt writes the report of a hunt with --since for which nothing has changed.
func (h *hunter) nothingToHunt() (*result.Report, error) {
	r := result.NewHunt(h.config.Campaign, *h.newHunt(0))
	r.Gaps = append(r.Gaps, slices.Concat(h.listing.Gaps, h.unrun())...)
	if len(h.state.Unbuilt) == 0 {
		r.Notes = append(r.Notes, "no test that can be hunted, and nothing that such a test depends on, has changed since "+h.config.Since)
	}
	r.Notes = append(r.Notes, h.listing.Notes...)
	release, err := h.config.claim(r)
	if err != nil {
		return nil, err
	}
	defer release()
	return r, journal.WriteReport(r)
}

// claim gives a report from result.NewHunt its folder.
func (c Config) claim(r *result.Report) (release func(), err error) {
	r.Dir = c.Out
	if r.Dir == "" {
		r.Dir, err = outdir.Default(c.Dir)
	}
	if err != nil {
		return nil, err
	}
	return outdir.Claim(r.Dir)
}
