// Package hunt finds the writes at which a suite races with its controllers.
//
// Traced runs with no fault, the controls, show where tests write and who else
// writes those objects. Trials then ask two questions of each contended write:
// does it cope with a conflict, and can it really lose? See search.go.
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
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/internal/jsonl"
	"github.com/flakekit/flakekit/internal/outdir"
	"github.com/flakekit/flakekit/stress"
)

// Conflict is the fault that a hunt tries.
const Conflict = "conflict"

const (
	// A control that flakes hides the sites behind the failure, so there are several.
	controls = 3
	maxPaths = 2000
)

// Config is a hunt. Its Log must take writes from several goroutines.
type Config struct {
	stress.Config
	Strict bool
}

type hunter struct {
	*lab
	strict bool

	mu       sync.Mutex
	report   *stress.Report
	verdicts []*verdict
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
	packages := slices.DeleteFunc(listing.Packages, func(p *gotest.Package) bool { return !instrument.Fits(p) })
	if len(packages) == 0 {
		return nil, fmt.Errorf("can't place the hook: the tests of %s don't use client-go", strings.Join(patterns, " "))
	}

	l, err := newLab(ctx, c.Config, packages)
	if err != nil {
		return nil, err
	}
	defer l.close()

	control := c.Config
	control.Packages, control.Runs, control.Trace, control.KeepLogs = nil, controls, true, true
	for _, p := range packages {
		control.Packages = append(control.Packages, p.ImportPath)
	}
	r, err := stress.Run(ctx, control)
	if r == nil {
		return nil, err
	}
	dir, _ := filepath.Abs(c.Dir)
	r.Campaign.Packages, l.Out, l.Shuffle, l.Args = patterns, r.Dir, r.Campaign.Shuffle, r.Campaign.Args
	r.Hunt = &stress.Hunt{Faults: []string{Conflict}, Strict: c.Strict, Dir: dir, Sites: []stress.Site{}, Seconds: r.Seconds}
	// Until the end, what is on disk must not pass for a clean hunt.
	const unfinished = "the hunt didn't finish"
	r.Gaps = append(r.Gaps, unfinished)
	release, lockErr := outdir.Lock(r.Dir)
	if lockErr != nil {
		return nil, lockErr
	}
	defer release()
	if err := errors.Join(err, r.Save()); err != nil {
		return r, err
	}

	h := &hunter{lab: l, strict: c.Strict, report: r}
	if err = h.hunt(ctx, packages); err == nil {
		r.Gaps = slices.DeleteFunc(r.Gaps, func(gap string) bool { return gap == unfinished })
	}
	h.conclude()
	return r, errors.Join(err, r.Save())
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
			traces[records[0].Package] = append(traces[records[0].Package], records)
		}
	}
	return traces, err
}

func (h *hunter) hunt(ctx context.Context, packages []*gotest.Package) error {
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
		paths, err := h.candidates(pkg, traces[pkg.ImportPath])
		if err != nil {
			return err
		}
		s := h.newSearch(pkg)
		if slices.ContainsFunc(paths, func(p *path) bool { return h.strict || len(p.rivals) > 0 }) {
			if s.runner, err = h.benchFor(ctx, pkg); err != nil {
				return err
			}
		}
		searches = append(searches, func(ctx context.Context) error {
			return s.run(ctx, paths, func(p *path, r ruling) { h.record(pkg, p, r) })
		})
	}
	start := time.Now()
	defer func() { h.report.Hunt.Seconds += time.Since(start).Round(time.Millisecond).Seconds() }()
	group, ctx := errgroup.WithContext(ctx)
	for _, search := range searches {
		group.Go(func() error { return search(ctx) })
	}
	return group.Wait()
}

// candidates returns the paths that need a search, and rules on the rest.
func (h *hunter) candidates(pkg *gotest.Package, traces [][]*fault.Record) ([]*path, error) {
	src := source{pkg.Module}
	paths := findPaths(traces, src.site)
	if len(paths) > maxPaths {
		return nil, fmt.Errorf("%s writes through %d call paths, and the limit is %d: hunt a part at a time, with --run or --focus", pkg.ImportPath, len(paths), maxPaths)
	}
	// If tests failed, a path that always gets a 409 may just always lose.
	passed := !slices.ContainsFunc(h.report.Groups, func(g stress.Group) bool { return g.Package == pkg.ImportPath })
	var open []*path
	for _, p := range paths {
		h.record(pkg, p, ruling{verdict: stress.Undecided, reason: "not tried"})
		reason, ignored := src.ignored(p.frames)
		if ignored && reason == "" {
			h.report.Notes = append(h.report.Notes, "the //flakekit:ignore for "+src.site(p.frames)+" doesn't count, as it gives no reason")
		}
		switch {
		case reason != "":
			h.record(pkg, p, ruling{verdict: stress.Ignored, reason: reason})
		case p.expectsConflict && passed:
			h.record(pkg, p, ruling{verdict: stress.Sound, reason: "it gets a conflict in every run, and its test expects that"})
		default:
			open = append(open, p)
		}
	}
	if len(paths) > 0 {
		contended := slices.DeleteFunc(slices.Clone(open), func(p *path) bool { return len(p.rivals) == 0 })
		fmt.Fprintf(h.Log, "%s writes through %d call paths; trying the %d that have a rival\n", pkg.ImportPath, len(paths), len(contended))
	}
	return open, nil
}

func (h *hunter) newSearch(pkg *gotest.Package) *search {
	src := source{pkg.Module}
	return &search{
		strict:  h.strict,
		stall:   max(20*time.Second, time.Duration(h.report.Load.RunSeconds*float64(time.Second))/4),
		natural: naturalIn(h.report, pkg.ImportPath),
		// One proof is enough for a helper's line.
		skip: func(p *path) bool {
			h.mu.Lock()
			defer h.mu.Unlock()
			return slices.ContainsFunc(h.verdicts, func(v *verdict) bool {
				return v.verdict == stress.Racy && v.site == src.site(p.frames) && v.pkg.Module == pkg.Module
			})
		},
	}
}

func (h *hunter) benchFor(ctx context.Context, pkg *gotest.Package) (*bench, error) {
	b, err := h.bench(ctx, pkg)
	if err != nil {
		return nil, err
	}
	// No package's run took longer than all controls together.
	b.limit = min(b.limit, 2*time.Minute+time.Duration(3*h.report.Seconds*float64(time.Second)))
	b.serial.Store(slices.ContainsFunc(h.report.Trouble, func(t stress.Trouble) bool { return t.Package == pkg.ImportPath && t.Reason == gotest.CausePort }))
	return b, nil
}

// naturalIn says how often a failure came in a package's controls.
func naturalIn(r *stress.Report, pkg string) func(gotest.Failure) (sometimes, always bool) {
	return func(f gotest.Failure) (sometimes, always bool) {
		for _, g := range r.Groups {
			if g.Package == pkg && g.Location == f.Location &&
				(len(g.Tests) == 0 || slices.ContainsFunc(g.Tests, func(name string) bool { return name == f.Test.Name || name == f.Test.Name+" ("+f.Test.Declared+")" })) {
				sometimes, always = true, always || g.Failures == g.Runs
			}
		}
		return sometimes, always
	}
}
