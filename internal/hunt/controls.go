package hunt

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
)

// control runs the first controls, and begins the report. It repeats them if the runs turn out to disturb each
// other. It repeats them with all tests if those that --since chose can't be run by themselves.
func (h *hunter) control(ctx context.Context, launcher *launch.Launcher, packages []*gotest.Package) (err error) {
	again := func() error {
		h.finished += controls * len(h.searches)
		h.newSearches(packages)
		h.report, err = h.runControls(ctx, launcher)
		return err
	}
	h.report, err = h.runControls(ctx, launcher)
	if h.report != nil && ctx.Err() == nil && h.dropUnstartable() {
		if len(h.state.Unstartable) == len(h.searches) {
			h.report = nil
			return errors.New(h.state.Unstartable[0].String())
		}
		err = again()
	}
	if err == nil {
		var unwoven bool
		unwoven, err = h.unweave(ctx, launcher)
		if unwoven && err == nil {
			err = again()
		}
	}
	if h.apart != "" && err == nil {
		h.listing.Notes = append(h.listing.Notes, h.apart)
		err = again()
	}
	if err == nil {
		var widened bool
		widened, err = h.widen(ctx, launcher)
		if widened && err == nil {
			err = again()
		}
	}
	if h.report == nil {
		return err
	}
	if err == nil {
		h.concludeChoice()
	}
	h.report.Campaign.Packages = h.config.Packages
	h.report.Gaps = append(h.report.Gaps, h.listing.Gaps...)
	for _, u := range h.state.Unstartable {
		h.report.Gaps = append(h.report.Gaps, u.String())
	}
	h.report.Notes = append(h.report.Notes, h.listing.Notes...)
	h.report.Hunt = h.newHunt(h.report.Seconds)
	return err
}

// runControls runs the first controls once. It returns errBudget if the user's budget ended them.
func (h *hunter) runControls(ctx context.Context, launcher *launch.Launcher) (*result.Report, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c := h.config.Config
	c.Packages = nil
	for _, s := range h.searches {
		c.Packages = append(c.Packages, s.pkg.ImportPath)
	}
	c.Runs, c.Shard, c.Shards = controls, 0, 0
	c.Trace, c.KeepLogs = true, true
	c.Progress = func(p repeat.Progress) {
		h.budget.began = time.Now().Add(-p.Elapsed)
		if h.budget.spent() && p.Done < controls {
			cancel(errBudget)
		}
		if h.config.Progress != nil {
			h.config.Progress(p)
		}
	}
	h.apart = ""
	r, err := repeat.With(ctx, c, launcher, repeat.Hooks{
		Label: func(header *journal.Header) { header.Hunt = true },
		Begun: h.begun,
		Adjust: func(run *launch.Run) {
			s := h.searchOf(run.Suite)
			run.Args = slices.Concat(s.scope.Flags, run.Args)
			run.Replan = func() probe.Plan { return s.planFor(&experiment.Trial{First: true}) }
		},
		Watch:    endStraggler,
		Finished: func(a *launch.Attempt) error { return h.searchOf(a.Suite).addControl(a) },
		Collides: func(suite *launch.Suite, why string) {
			suite.KeepApart()
			h.apart = why + ", so they go one at a time"
		},
	})
	if err != nil && errors.Is(context.Cause(ctx), errBudget) {
		return r, errBudget
	}
	if h.config.Since != "" && errors.As(err, new(repeat.InVain)) {
		return r, nil // That is a gap in the report, beside one for each chosen test that didn't run.
	}
	return r, err
}

// stragglerGrace keeps a short suite's runs from being ended for mere noise.
const stragglerGrace = 20 * time.Second

// endStraggler times a control out if a test in it has failed, and it has taken far longer than any that has
// finished: a spec may wait minutes for what the failure has ruled out.
func endStraggler(a *launch.Attempt) {
	usual := a.Suite.Longest
	if usual > 0 && time.Since(a.Began) > usual*3/2+stragglerGrace && len(a.Timeline.SoFar().Failures) > 0 {
		a.Expire()
	}
}
