package replay

import (
	"context"
	"io"

	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
)

// Bench makes single runs, whose traces say what each write changes. It builds each version of a package once.
type Bench struct {
	campaign result.Campaign
	launcher *launch.Launcher
}

// NewBench returns a bench, which must be closed.
func NewBench(ctx context.Context, campaign result.Campaign, dir string) (*Bench, error) {
	launcher, err := repeat.Launcher(ctx, repeat.Config{Campaign: campaign, Dir: dir, Log: io.Discard, Parallel: 1}, faults.Parts()...)
	return &Bench{campaign, launcher}, err
}

// Close removes the binaries and whatever the runs left.
func (b *Bench) Close() error { return b.launcher.Close() }

// Play runs a package's tests with those flags, as far as the tests that have orders, or to the end if none has.
// like is an earlier run, which shows how many specs share a name. It may be nil.
func (b *Bench) Play(ctx context.Context, pkg *gotest.Package, args []string, orders map[string]probe.Order, like *trace.Run) (*trace.Run, error) {
	suite, err := b.launcher.Build(ctx, pkg, true)
	if err != nil {
		return nil, err
	}
	var ends map[string]int
	if like != nil {
		ends = trial.CountEnds(like.Events)
	}
	return playOnce(ctx, b.launcher, b.campaign, launch.Run{Suite: suite, Args: args, Plan: probe.Plan{Orders: orders, Leaves: true}}, ends)
}

// Replay replays a finding on a version of its package, and also returns the runs that it has made. plain is a
// run of that version with no fault.
func (b *Bench) Replay(ctx context.Context, p Replay, pkg *gotest.Package, plain *trace.Run) (fault.Reading, []*trace.Run, error) {
	player := &player{Replay: p, launcher: b.launcher, plain: plain, leaves: true}
	reading, err := player.replay(ctx, pkg)
	return reading, player.played, err
}

// Screen runs a finding's test under some holds, one in each run, and returns the first reading that has its failure, a
// sibling of that, or a failure on a patched line. It returns nil if there is none.
func (b *Bench) Screen(ctx context.Context, p Replay, pkg *gotest.Package, holds []probe.Hold, patched map[string]bool) (*fault.Reading, error) {
	player := &player{Replay: p, launcher: b.launcher}
	script, err := player.prepare(ctx, pkg)
	if err != nil || script.Settled != nil {
		return nil, err
	}
	for _, hold := range holds {
		orders := map[string]probe.Order{p.Finding.Test: {Hold: hold, Patient: true}}
		run, err := player.play(ctx, orders, nil)
		if err != nil {
			return nil, err
		}
		if o := run.Outcomes().Of(p.Finding.Test); o != nil && o.Failure != nil && patched[o.Failure.InTest()] {
			reading := fault.Reproduced.Reads("%q failed at %s under another delay", o.Test, o.Failure.InTest())
			return &reading, nil
		}
		read := fault.Player{Code: source.New(pkg.Module), Finding: p.Finding, Recipe: player.recipe}.Repeat(orders, "under another delay", func(*trace.Run, trace.Outcomes) bool { return true }).Read
		if reading := read(run); reading.Result == fault.Reproduced || reading.Below && !reading.Past {
			return &reading, nil
		}
	}
	return nil, nil
}
