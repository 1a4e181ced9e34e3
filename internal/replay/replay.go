// Package replay makes a finding happen again, on the code that it was found in or on a changed version.
package replay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
)

// Replay is one finding of a report, to be made to happen again.
type Replay struct {
	Report  *result.Report
	Finding result.Finding
	Dir     string    // overrides the folder that the hunt was made in
	Output  io.Writer // gets the suite's output
	Log     io.Writer
	// UseCluster is never taken from the report, which may be somebody else's.
	UseCluster bool
	// FreshServers also holds if the hunt had it.
	FreshServers bool
	// Controllers, if it is set, takes the place of the hunt's.
	Controllers string
}

// list returns the finding's package. It looks in the current folder before the hunt's, since the user may be
// in another checkout.
func (p Replay) list(ctx context.Context) (*gotest.Package, repeat.Config, error) {
	c := repeat.Config{Campaign: p.Report.Campaign, Dir: p.Dir, Log: p.Log, Parallel: 1}
	c.UseCluster = p.UseCluster
	c.FreshServers = c.FreshServers || p.FreshServers
	c.Controllers = cmp.Or(p.Controllers, c.Controllers)
	if p.Report.Campaign.UseCluster && !p.UseCluster {
		return nil, c, errors.New("the hunt was made with --use-cluster: give it again if the replay may use your cluster too")
	}
	listing, err := gotest.List(ctx, repeat.BuildOptions(c), []string{p.Finding.Package})
	if _, statErr := os.Stat(p.Report.Hunt.Dir); err != nil && c.Dir == "" && statErr == nil {
		p.Dir = p.Report.Hunt.Dir
		return p.list(ctx)
	} else if err != nil {
		return nil, c, err
	}
	return listing.Packages[0], c, nil
}

// Located is a finding in the code as it is now.
type Located struct {
	Package *gotest.Package
	// Lines says where some old lines are.
	Lines map[string]string
	// Tests are the one that fails and, if that is another, the one that writes. Args are the flags that run them.
	Tests, Args []string
}

// Locate finds a finding and some of its lines. The error is source.ErrChanged if the code around the first line has
// changed. Any other line in changed code is left out.
func (p Replay) Locate(ctx context.Context, lines []string) (Located, error) {
	r, err := recipeOf(p.Report, p.Finding)
	if err != nil {
		return Located{}, err
	}
	pkg, _, err := p.list(ctx)
	if err != nil {
		return Located{}, err
	}
	now := Located{pkg, map[string]string{}, slices.Compact([]string{p.Finding.Test, r.Test}), slices.Concat(r.Flags, p.Report.Campaign.Args)}
	sums, code := source.Checksums{}, source.New(pkg.Module)
	maps.Copy(sums, r.Files)
	maps.Copy(sums, r.Asserts)
	for i, line := range lines {
		if at, err := sums.Intact(code, line); err == nil {
			now.Lines[line] = at
		} else if i == 0 {
			return Located{}, err
		}
	}
	return now, nil
}

// Run replays, and says in words what happened.
func (p Replay) Run(ctx context.Context) (fault.Reading, error) {
	if _, err := recipeOf(p.Report, p.Finding); err != nil {
		return fault.Reading{}, err
	}
	pkg, c, err := p.list(ctx)
	if err != nil {
		return fault.Reading{}, err
	}
	launcher, err := repeat.Launcher(ctx, c, faults.Parts()...)
	if err != nil {
		return fault.Reading{}, err
	}
	defer launcher.Close()
	return p.On(ctx, launcher, pkg)
}

// On is Run with the caller's launcher, which must have faults.Parts, and its version of the package.
func (p Replay) On(ctx context.Context, launcher *launch.Launcher, pkg *gotest.Package) (fault.Reading, error) {
	return (&player{Replay: p, launcher: launcher}).replay(ctx, pkg)
}
