// Package hunt finds where a suite races with its controllers.
//
// Traced runs with no fault, the controls, show who writes and watches what. Two
// searches then make trials side by side: one for writes that can lose a conflict
// (search.go), and one for tests that fail under a short delay (screen.go).
package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/internal/jsonl"
	"github.com/flakekit/flakekit/internal/outdir"
	"github.com/flakekit/flakekit/internal/pace"
	"github.com/flakekit/flakekit/stress"
)

// Conflict is the fault of a competing write.
const Conflict = "conflict"

// Faults lists what a hunt can try, and tries by default.
var Faults = []string{Conflict, fault.LagWatch, fault.SlowController, fault.SlowTest}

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

	far time.Duration // replaces farIn, in tests
}

type hunter struct {
	*lab
	config Config
	// contested is set if the controls show anyone at work but the tests.
	contested bool

	mu       sync.Mutex
	report   *stress.Report
	verdicts []*verdict
	timings  []*timing
}

// Run hunts, and writes report.json. Errors are as for stress.Run.
func Run(ctx context.Context, c Config) (*stress.Report, error) {
	c.Seed = cmp.Or(c.Seed, 1+rand.Int64N(1<<31-1)) // the same for controls, trials and replays
	patterns := c.Packages
	if len(patterns) == 0 {
		patterns = []string{"."}
	}
	listing, err := gotest.List(ctx, options(c.Config), patterns)
	if err != nil {
		return nil, err
	}
	packages, err := instrument.Fitting(listing.Packages, patterns)
	if err != nil {
		return nil, err
	}
	l, err := newLab(ctx, c.Config, packages)
	if err != nil {
		return nil, err
	}
	defer l.close()
	ctx, budget := newBudget(instrument.Keeping(ctx, l.box.Work), c.Budget)
	defer budget.close()

	r, err := runControls(ctx, c.Config, packages, budget)
	if r == nil {
		return nil, err
	}
	dir, _ := filepath.Abs(c.Dir)
	r.Campaign.Packages, l.Out, l.Shuffle, l.Args = patterns, r.Dir, r.Campaign.Shuffle, r.Campaign.Args
	r.Hunt = &stress.Hunt{
		Faults: c.Faults, Strict: c.Strict, Dir: dir, Seconds: r.Seconds,
		BudgetSeconds: budget.settle(r.Load.RunSeconds * float64(len(packages))).Seconds(),
		Sites:         []stress.Site{}, Delays: []stress.DelayTrial{}, Unconfirmed: []stress.Unconfirmed{},
	}
	release, lockErr := outdir.Lock(r.Dir)
	if lockErr != nil {
		return nil, lockErr
	}
	defer release()

	// Until the end, what is on disk must not pass for a clean hunt.
	const unfinished = "the hunt didn't finish"
	r.Gaps = append(r.Gaps, unfinished)
	h := &hunter{lab: l, config: c, report: r}
	if err != nil && budget.spent() {
		r.Gaps, err = []string{budget.gap() + "; the controls didn't finish, so no fault was tried"}, nil
	} else if err = errors.Join(err, outdir.WriteReport(r.Dir, r)); err == nil {
		stop := h.showProgress(budget)
		err = h.hunt(ctx, packages)
		if stop(); err != nil && budget.spent() {
			r.Gaps, err = append(r.Gaps, budget.gap()), nil
		}
		h.conclude()
	}
	if err == nil {
		r.Gaps = slices.DeleteFunc(r.Gaps, func(gap string) bool { return gap == unfinished })
	}
	return r, errors.Join(err, outdir.WriteReport(r.Dir, r))
}

func runControls(ctx context.Context, c stress.Config, packages []*gotest.Package, budget *budget) (*stress.Report, error) {
	c.Packages, c.Runs, c.Trace, c.KeepLogs = nil, controls, true, true
	for _, p := range packages {
		c.Packages = append(c.Packages, p.ImportPath)
	}
	show := c.Progress
	c.Progress = func(p stress.Progress) {
		if budget.begin(p.Elapsed); show != nil {
			show(p)
		}
	}
	return stress.Run(pace.AsControls(ctx), c)
}

// readControls returns the traces of the controls, by package.
func readControls(dir string) (map[string][][]*fault.Record, error) {
	folders, err := os.ReadDir(filepath.Join(dir, outdir.Runs))
	traces := map[string][][]*fault.Record{}
	for _, folder := range folders {
		records, err := (&jsonl.Follower[fault.Record]{Path: filepath.Join(dir, outdir.Runs, folder.Name(), instrument.TraceFile)}).Next()
		if err != nil {
			return nil, err
		}
		if len(records) > 0 {
			traces[records[0].Package] = append(traces[records[0].Package], records[1:])
		}
	}
	return traces, err
}

func (h *hunter) hunt(ctx context.Context, packages []*gotest.Package) error {
	start := time.Now()
	defer func() { h.report.Hunt.Seconds += time.Since(start).Round(time.Millisecond).Seconds() }()
	traces, err := readControls(h.Out)
	if err != nil {
		return err
	}
	for _, trouble := range h.report.Trouble {
		for i := 0; trouble.Reason == gotest.CauseControlPlane && i < trouble.Attempts; i++ {
			h.pool.BackOff()
		}
	}
	var searches []func(context.Context) error
	for _, pkg := range packages {
		if pkg.Envtest && len(traces[pkg.ImportPath]) == 0 && slices.ContainsFunc(h.report.Tests, func(t stress.Test) bool { return t.Package == pkg.ImportPath }) {
			h.report.Gaps = append(h.report.Gaps, "the hook saw no request from "+pkg.ImportPath+", which uses envtest")
		}
		more, err := h.prepare(ctx, pkg, traces[pkg.ImportPath])
		if err != nil {
			return err
		}
		searches = append(searches, more...)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, search := range searches {
		group.Go(func() error { return search(ctx) })
	}
	return group.Wait()
}

// prepare returns a package's two searches.
func (h *hunter) prepare(ctx context.Context, pkg *gotest.Package, traces [][]*fault.Record) ([]func(context.Context) error, error) {
	b, err := h.bench(ctx, pkg)
	if err != nil {
		return nil, err
	}
	// No package's run took longer than all controls together.
	b.limit = min(b.limit, 2*time.Minute+time.Duration(3*h.report.Seconds*float64(time.Second)))
	b.serial.Store(slices.ContainsFunc(h.report.Trouble, func(t stress.Trouble) bool { return t.Package == pkg.ImportPath && t.Reason == gotest.CausePort }))
	s := newSuite(b, h.report, pkg.ImportPath)
	s.far = cmp.Or(h.config.far, s.far)
	if slices.ContainsFunc(slices.Concat(traces...), func(r *fault.Record) bool { return r.Caller != fault.ByTest && r.Resource != "" }) {
		h.contested = true
	} else if len(traces) > 0 && h.config.UseCluster || slices.ContainsFunc(traces, changedFromOutside) {
		if h.contested = true; slices.ContainsFunc(h.config.Faults, func(f string) bool { return f != Conflict }) {
			h.report.Gaps = append(h.report.Gaps, "the controllers of "+pkg.ImportPath+" seem to run in another process, where they can't be delayed; --faults conflict needs no delays")
		}
	}
	var paths []*path
	if slices.Contains(h.config.Faults, Conflict) {
		if paths, err = h.candidates(pkg, traces); err != nil {
			return nil, err
		}
	}
	conflictsKnown := make(chan struct{})
	t := h.newTiming(pkg, s, traces, conflictsKnown)
	if len(t.screens) > 0 {
		fmt.Fprintf(h.Log, "%s: trials with delays of %v: %d\n", pkg.ImportPath, h.config.MaxDelay, len(t.screens))
	}
	return []func(context.Context) error{t.run, func(ctx context.Context) error {
		defer close(conflictsKnown)
		return h.newSearch(pkg, s).run(ctx, paths, func(p *path, r ruling) { h.record(pkg, p, r) })
	}}, nil
}

// conclude completes the report, and drops the folders that it doesn't point to.
func (h *hunter) conclude() {
	r := h.report
	h.concludeConflicts()
	h.concludeTimings()
	if r.FailedRuns > 0 && slices.ContainsFunc(r.Tests, func(t stress.Test) bool { return t.Failures == t.Runs && len(t.Kinds) > 0 }) {
		r.Notes = append(r.Notes, "some tests failed in every control, so whatever lies behind those failures was not seen")
	}
	var logs []string
	for _, f := range r.Findings {
		logs = append(logs, f.Log)
	}
	for _, u := range r.Hunt.Unconfirmed {
		logs = append(logs, u.Log)
	}
	if r.Hunt.Trials = int(h.trials.Load()); r.Hunt.Trials == 0 && !h.contested && len(h.timings) > 0 {
		r.Notes = append(r.Notes, "no fault was tried: no controller was seen beside these tests, for them to race with. A Reconcile that a test calls is its own sequence")
	}
	h.dropLogsBut(logs)
}
