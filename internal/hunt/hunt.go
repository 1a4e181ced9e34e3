// Package hunt finds where a suite races with its controllers.
//
// Traced runs with no fault, the controls, show who writes and watches what. Strategies then
// ask questions of single tests, and each further run, a trial, carries as many as fit.
// The answers go into a journal, from which the next questions and the report follow.
package hunt

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/diagnose"
	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/hunt/apierror"
	"github.com/flakekit/flakekit/internal/hunt/conflict"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/hunt/order"
	"github.com/flakekit/flakekit/internal/hunt/recheck"
	"github.com/flakekit/flakekit/internal/hunt/schedule"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/internal/outdir"
	"github.com/flakekit/flakekit/internal/source"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
	"github.com/flakekit/flakekit/stress"
)

// Conflict is the fault of a competing write.
const Conflict = conflict.Fault

var (
	// Faults lists what a hunt tries by default.
	Faults = []string{Conflict, fault.LagWatch, fault.SlowController, fault.SlowTest, order.Fault, fault.SlowStart}
	// AllFaults adds the one that tests the operator, and not its tests.
	AllFaults = append(slices.Clone(Faults), apierror.Fault)
)

const (
	// DefaultDelay is about the longest that a busy CI runner holds a process up.
	DefaultDelay = 300 * time.Millisecond
	// A control that flakes hides the sites behind the failure, so there are several.
	controls = 3
)

// Config is a hunt. Its Log must take writes from several goroutines.
type Config struct {
	stress.Config
	Faults   []string
	Strict   bool
	MaxDelay time.Duration
	// Budget is 0 for the default, which depends on how long a run takes.
	Budget time.Duration
	// Trials takes over from Progress when the controls are done. It may be nil.
	Trials func(Progress)

	// These are for tests. long replaces longSuite, and compared gets each pair of runs that is diagnosed.
	long     time.Duration
	compared func(diagnose.Input)
}

// Progress is the state of a hunt whose controls are over.
type Progress struct {
	Done, Running int // trials
	// Questions counts those that are open. More may follow from their answers.
	Questions       int
	Elapsed, Budget time.Duration
}

// strategies lists those for a package. A failure that one of them is following is left to
// it by those after it.
func (c Config) strategies(s *search) (all []evidence.Strategy) {
	ignored := func(path string) string {
		reason, _ := s.code.Ignored(source.Frames(path))
		return reason
	}
	if slices.Contains(c.Faults, Conflict) {
		all = append(all, conflict.Strategy{Strict: c.Strict, MaxDelay: c.MaxDelay, Ignored: ignored, Site: s.code.SiteOf, Broken: s.hasBrokenRetry})
	}
	if slices.Contains(c.Faults, apierror.Fault) {
		all = append(all, apierror.Strategy{Ignored: func(a evidence.Answer, path string) bool { return s.accepts(a) || ignored(path) != "" }})
	}
	delays := c.Faults
	if len(s.controls) > 0 && !s.contested() { // With no controller in the process, only a webhook server can be late.
		delays = slices.DeleteFunc(slices.Clone(delays), func(f string) bool { return f != fault.SlowStart })
	}
	all = append(all, schedule.Strategy{Chosen: delays, MaxDelay: c.MaxDelay, Ignored: s.accepts})
	if slices.Contains(c.Faults, order.Fault) {
		all = append(all, order.Strategy{Ignored: s.accepts})
	}
	return append(all, recheck.Strategy{})
}

func buildOptions(c stress.Config) gotest.Options {
	return gotest.Options{Dir: c.Dir, Tags: c.Tags, Race: c.Race}
}

func newLauncher(ctx context.Context, c stress.Config) (*trial.Launcher, error) {
	return trial.New(ctx, trial.Options{Options: buildOptions(c), Env: c.Env, UseCluster: c.UseCluster, Parallel: c.Parallel, Log: c.Log})
}

// Run hunts, and writes report.json. Errors are as for stress.Run.
func Run(ctx context.Context, c Config) (*stress.Report, error) {
	if c.Log == nil {
		c.Log = io.Discard
	}
	launcher, err := newLauncher(ctx, c.Config)
	if err != nil {
		return nil, err
	}
	defer launcher.Close()
	return c.run(ctx, launcher)
}

func (c Config) run(ctx context.Context, launcher *trial.Launcher) (*stress.Report, error) {
	c.Seed = cmp.Or(c.Seed, 1+rand.Int64N(1<<31-1)) // the same for controls, trials and replays
	c.MaxDelay = cmp.Or(c.MaxDelay, DefaultDelay)
	patterns := c.Packages
	if len(patterns) == 0 {
		patterns = []string{"."}
	}
	listing, err := gotest.List(ctx, buildOptions(c.Config), patterns)
	if err != nil {
		return nil, err
	}
	packages, err := instrument.Fitting(listing.Packages, patterns)
	if err != nil {
		return nil, err
	}
	h := &hunter{config: c, budget: budget{length: c.Budget}, controlRuns: map[*evidence.Trial]*trace.Run{}}
	for _, pkg := range packages {
		h.searches = append(h.searches, newSearch(c, pkg))
	}

	r, err := h.runControls(ctx, launcher)
	if r == nil {
		return nil, err
	}
	h.report = r
	h.budget.settle(r.Load.RunSeconds * float64(len(packages)))
	dir, _ := filepath.Abs(c.Dir)
	r.Campaign.Packages = patterns
	r.Hunt = &stress.Hunt{
		Faults: c.Faults, Strict: c.Strict, Dir: dir, Seconds: r.Seconds, BudgetSeconds: h.budget.length.Seconds(),
		Sites: []stress.Site{}, Delays: []stress.DelayTrial{}, Unconfirmed: []stress.Unconfirmed{},
	}
	release, lockErr := outdir.Lock(r.Dir)
	if lockErr != nil {
		return nil, lockErr
	}
	defer release()
	if errors.Is(err, errBudget) {
		r.Gaps = []string{h.budget.gap() + "; the controls didn't finish, so no fault was tried"}
		return r, outdir.WriteReport(r.Dir, r)
	}

	// Until the end, what is on disk must not pass for a clean hunt.
	const unfinished = "the hunt didn't finish"
	r.Gaps = append(r.Gaps, unfinished)
	err = errors.Join(err, outdir.WriteReport(r.Dir, r))
	if err != nil {
		return r, err
	}
	err = h.runTrials(ctx, launcher, h)
	err = errors.Join(err, h.conclude())
	if err == nil {
		r.Gaps = slices.DeleteFunc(r.Gaps, func(gap string) bool { return gap == unfinished })
	}
	return r, errors.Join(err, outdir.WriteReport(r.Dir, r))
}

// runControls returns errBudget if the user's budget ended them.
func (h *hunter) runControls(ctx context.Context, launcher *trial.Launcher) (*stress.Report, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c := h.config.Config
	c.Packages = nil
	for _, s := range h.searches {
		c.Packages = append(c.Packages, s.pkg.ImportPath)
	}
	c.Runs = controls
	c.Trace, c.KeepLogs = true, true
	c.Progress = func(p stress.Progress) {
		h.budget.began = time.Now().Add(-p.Elapsed)
		if h.budget.spent() && p.Done < controls {
			cancel(errBudget)
		}
		if h.config.Progress != nil {
			h.config.Progress(p)
		}
	}
	r, err := stress.Run(trial.WithControls(ctx, &trial.Controls{Launcher: launcher, Finished: func(a *trial.Attempt) error {
		return h.searchOf(a.Suite).addControl(a)
	}}), c)
	if err != nil && errors.Is(context.Cause(ctx), errBudget) {
		return r, errBudget
	}
	return r, err
}
