package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/code/aim"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
)

const (
	// ChaseDelay is the longest stall that a chase tries by default.
	ChaseDelay = 3 * time.Second
	// mostChains is how many files' failures are chased at a time.
	mostChains = 3
)

// Chase is a hunt for failures that are known to happen. Of its Config, Packages, Faults and
// Strict don't apply.
type Chase struct {
	Config
	// Module is the one that the Targets are in. Notes go into the report.
	Module  *gotest.Module
	Targets []*aim.Target
	Notes   []string
}

// Run chases, and writes report.json. Errors are as for repeat.Run.
func (c Chase) Run(ctx context.Context) (*result.Report, error) {
	c.Log = cmp.Or(c.Log, io.Discard)
	if c.Out != "" {
		if err := outdir.Check(c.Out); err != nil {
			return nil, err
		}
	}
	launcher, err := repeat.Launcher(ctx, c.Config.Config, faults.Parts()...)
	if err != nil {
		return nil, err
	}
	defer launcher.Close()
	return c.run(ctx, launcher)
}

func (c Chase) run(ctx context.Context, launcher *launch.Launcher) (*result.Report, error) {
	c.Seed = cmp.Or(c.Seed, 1+rand.Int64N(1<<31-1))
	c.MaxDelay = cmp.Or(c.MaxDelay, ChaseDelay)
	c.Faults = faults.Names(faults.Usual())
	h := &chaser{hunter: &hunter{config: c.Config, budget: budget{length: cmp.Or(c.Budget, leastBudget)}}}
	h.report = c.newReport(h.budget.length)
	r := h.report
	if err := h.prepare(ctx, launcher, c); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	release, err := c.claim(r)
	if err != nil {
		return nil, err
	}
	defer release()
	j, err := journal.Create(r.Dir, journal.Header{Version: result.Version, Campaign: r.Campaign, Targets: r.Campaign.Packages, Shards: 1, Holds: []int{0}, Hunt: true})
	if err != nil {
		return nil, err
	}
	// Until the end, what is on disk must not pass for a result.
	const unfinished = "the chase didn't finish"
	if err := errors.Join(j.Close(), journal.WriteReport(withGap(r, unfinished))); err != nil {
		return nil, err
	}

	h.budget.began = time.Now()
	err = h.runTrials(ctx, launcher, h)
	for _, chain := range h.chains {
		chain.stop()
	}
	err = errors.Join(err, h.err)
	if err != nil {
		r.Gaps = append(r.Gaps, unfinished)
	}
	err = errors.Join(err, h.conclude(), journal.WriteReport(r))
	if refusal := h.refusal(c.Notes); err == nil && refusal != nil {
		return nil, refusal
	}
	return r, err
}

func (c Chase) newReport(budget time.Duration) *result.Report {
	dir, _ := filepath.Abs(c.Dir)
	r := result.NewHunt(c.Campaign, result.Hunt{Faults: c.Faults, MaxDelayMillis: c.MaxDelay.Milliseconds(), Dir: dir, BudgetSeconds: budget.Seconds()})
	r.ModuleDir, r.Notes = c.Module.InRepository(), append(r.Notes, c.Notes...)
	return r
}

// chaser is the launcher's driver for a chase.
type chaser struct {
	*hunter
	pursuits []*pursuit
	chains   []*chain
	err      error
}

// chain is the failures of one file, which are chased in turn, since the first may cause the others.
type chain struct {
	pursuits []*pursuit
	// resume runs the chain's pursuits until they have questions for a search, and returns that search.
	resume  func() (*search, bool)
	stop    func()
	current *search
	done    bool
}

// prepare builds the targets' packages, and sorts the targets into chains. A target that can't be run stays out
// of the chains, and it is an error only if none can.
func (h *chaser) prepare(ctx context.Context, launcher *launch.Launcher, c Chase) error {
	builds := map[string]*build{}
	h.report.Campaign.Packages = nil
	for _, t := range c.Targets {
		if builds[t.Dir] == nil {
			builds[t.Dir] = &build{}
			builds[t.Dir].listing, builds[t.Dir].err = gotest.List(ctx, repeat.BuildOptions(h.config.Config), []string{filepath.Join(c.Module.Dir, t.Dir)})
		}
		p := &pursuit{chaser: h, target: t, pkg: path.Join(c.Module.Path, t.Dir)}
		p.suite, p.obstacle = builds[t.Dir].suiteFor(ctx, launcher, t)
		h.pursuits = append(h.pursuits, p)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if p.obstacle != nil {
			continue
		}
		if !slices.Contains(h.report.Campaign.Packages, p.suite.Name) {
			h.report.Campaign.Packages = append(h.report.Campaign.Packages, p.suite.Name)
			h.report.Notes = append(h.report.Notes, p.suite.Notes...)
		}
		i := slices.IndexFunc(h.chains, func(other *chain) bool {
			first := other.pursuits[0].target
			return first.Dir == t.Dir && first.File == t.File
		})
		if i < 0 {
			i = len(h.chains)
			h.chains = append(h.chains, &chain{})
		}
		h.chains[i].pursuits = append(h.chains[i].pursuits, p)
	}
	for _, chain := range h.chains {
		chain.resume, chain.stop = iter.Pull(chain.chase)
	}
	return h.refusal(c.Notes)
}

// build is a package that has targets. err keeps one that doesn't build from being tried again for each.
type build struct {
	listing *gotest.Listing
	err     error
}

// suiteFor returns the built suite that has a target, or says why the target can't be run.
func (b *build) suiteFor(ctx context.Context, launcher *launch.Launcher, t *aim.Target) (suite *launch.Suite, err error) {
	if b.err != nil {
		return nil, b.err
	}
	pkg := b.listing.Packages[0]
	if t.File != "" && !slices.Contains(pkg.TestFiles, filepath.Base(t.File)) {
		return nil, fmt.Errorf("%s is excluded by build constraints: pass its tags with --tags", t.File)
	}
	suite, b.err = launcher.Build(ctx, pkg, true)
	return suite, b.err
}

func (c *chain) chase(yield func(*search) bool) {
	for i, p := range c.pursuits {
		if p.follows != nil {
			continue
		}
		p.yield = yield
		p.chase()
		p.explain()
		p.explainInCode()
		p.findFollowers(c.pursuits[i+1:])
		if p.stopped {
			return
		}
	}
}

// Next resumes each chain whose questions have all been answered, and then picks a run to start.
func (h *chaser) Next(mayStart func(*launch.Suite) bool) *launch.Run {
	active := 0
	for _, c := range h.chains {
		for !c.done && active < mostChains && h.err == nil && !h.budget.spent() && (c.current == nil || c.current.idle()) {
			var more bool
			c.current, more = c.resume()
			c.done = !more
			if more {
				h.err = c.current.reconsider()
			}
		}
		if !c.done {
			active++
		}
	}
	h.outOfBudget = h.outOfBudget || active > 0 && h.budget.spent()
	if h.err != nil {
		return nil
	}
	return h.hunter.Next(mayStart)
}

// Watch also ends the runs that a confirmed finding has made needless.
func (h *chaser) Watch(running []*launch.Attempt) error {
	for _, a := range running {
		if s := h.owners[a.Number]; len(s.review.Questions) == 0 && s.confirmed() != nil {
			a.Stop()
		}
	}
	return h.hunter.Watch(running)
}

func (s *search) idle() bool {
	return s.controlsDue == 0 && !s.repeats.underWay() && len(s.running) == 0 && len(s.review.Questions) == 0
}

func (s *search) confirmed() *fault.Case {
	if i := slices.IndexFunc(s.review.Cases, func(c fault.Case) bool { return c.Verdict == experiment.Confirmed }); i >= 0 {
		return &s.review.Cases[i]
	}
	return nil
}
