// Package repeat runs packages again and again, and journals what comes of it. The stress package is its public face.
package repeat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/instrument"
	"github.com/flakekit/flakekit/internal/run/launch"
)

// Run is stress.Run.
func Run(ctx context.Context, c Config) (*result.Report, error) {
	c.Out = outdir.Pin(c.Out)
	c, err := c.complete()
	if err == nil || c.Out != "" { // A typing mistake is no reason to unlink the latest report.
		err = errors.Join(err, outdir.Retire(c.Out, c.Dir))
	}
	if err != nil {
		return nil, err
	}
	launcher, err := Launcher(ctx, c)
	if err != nil {
		return nil, err
	}
	defer launcher.Close()
	return With(ctx, c, launcher, Hooks{})
}

// Hooks let a caller shape and follow a campaign. Any may be nil.
type Hooks struct {
	// Label may change the journal's header, and Begun is called once the journal is there.
	Label func(*journal.Header)
	Begun func(out string) error
	// Adjust may change a run before it starts.
	Adjust func(*launch.Run)
	// Watch is called several times a second for each attempt, and Finished for each that has a result.
	Watch    func(*launch.Attempt)
	Finished func(*launch.Attempt) error
	// Collides is told that a suite's runs fail over a file or a port that they share. If it is set, no run is spent on
	// failures whose message names none.
	Collides func(suite *launch.Suite, why string)
}

// With is Run on the caller's launcher, which keeps what the runs show of builds, ports and pace.
func With(ctx context.Context, c Config, launcher *launch.Launcher, hooks Hooks) (*result.Report, error) {
	c.Out = outdir.Pin(c.Out)
	c, err := c.complete()
	if err != nil {
		return nil, err
	}
	s := &scheduler{Config: c, launcher: launcher, hooks: hooks, laneOf: map[*launch.Suite]*lane{}}
	h := journal.Header{Version: result.Version, Campaign: c.Campaign, Shards: c.Shards, Holds: []int{c.Shard}, Timeout: c.Timeout.String(), Command: c.command()}
	h.Conditions = &result.Conditions{Parallel: c.Parallel, Timeout: h.Timeout, GoFlags: s.launcher.GoFlags()}
	listing := &gotest.Listing{}
	if hooks.Label != nil {
		hooks.Label(&h)
	}
	s.hunts = h.Hunt
	if c.Exec != "" {
		var suite *launch.Suite
		suite, err = s.launcher.Command(ctx, c.Exec)
		s.addLane(suite)
	} else {
		listing, err = s.preparePackages(ctx, &h)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	h.Source += commit(ctx, c.Dir)
	for _, lane := range s.lanes {
		h.Targets = append(h.Targets, lane.Name)
	}
	h.CPUs = s.launcher.CPUs()
	if c.CPUs > 0 && runtime.GOOS != "linux" {
		fmt.Fprintf(c.Log, "%s can't confine processes to CPUs: --cpus only sets GOMAXPROCS and the number of runs at a time\n", runtime.GOOS)
		s.launcher.Setenv("GOMAXPROCS", strconv.Itoa(c.CPUs))
	}

	if s.Out == "" {
		if s.Out, err = outdir.Default(c.Dir); err != nil {
			return nil, err
		}
	}
	release, err := outdir.Claim(s.Out)
	if err != nil {
		return nil, err
	}
	defer release()
	stopLoad, err := s.launcher.StartLoad(c.Load)
	defer stopLoad()
	if err != nil {
		return nil, err
	}
	if s.journal, err = journal.Create(s.Out, h); err != nil {
		return nil, err
	}
	s.started = time.Now()
	for _, gap := range listing.Gaps {
		err = errors.Join(err, s.log(journal.Event{Gap: gap}))
	}
	for _, note := range listing.Notes {
		err = errors.Join(err, s.log(journal.Event{Note: note}))
	}
	if err == nil && hooks.Begun != nil {
		err = hooks.Begun(s.Out)
	}
	if err == nil {
		err = s.run(ctx)
	}
	if err == nil {
		if err = s.inVain(); err != nil {
			// So that flakekit merge and flakekit report don't take it for a pass.
			first, _, _ := strings.Cut(err.Error(), "\n")
			err = errors.Join(err, s.log(journal.Event{Gap: first}))
		}
	}
	report, saveErr := s.journal.Finish(s.Out)
	return report, errors.Join(err, saveErr)
}

// inVain says why the runs, which came to their end, tested nothing.
func (s *scheduler) inVain() error {
	switch r := s.journal.Report(); {
	case r.FailedRuns == 0 && (r.Runs == 0 || s.Exec == "" && len(r.Tests) == 0):
		return nothingRan(r, s.journal.Unearned())
	case r.FailedRuns == 0 && slices.ContainsFunc(s.Args, choosesSpecs.MatchString) && !s.journal.HasSpecs():
		return errNoSpecs
	case s.instrumented() && !s.hooked && !s.hunts:
		return errNoRequest
	}
	return nil
}

var choosesSpecs = regexp.MustCompile(`^--?ginkgo\.(focus|label-filter)`)

// InVain is the error of a campaign that has found nothing to test. Its report has that as a gap.
type InVain string

func (e InVain) Error() string { return string(e) }

const (
	errNoTests = InVain("no test ran: the filters match none, or all were skipped")
	errNoSpecs = InVain("no test ran that was asked for: the Ginkgo filter chose no spec")
)

func nothingRan(r *result.Report, unearned string) error {
	if unearned != "" {
		return errors.New("no test ran: " + unearned)
	}
	if len(r.Trouble) == 0 {
		return errNoTests
	}
	return fmt.Errorf("no test ran: %s\n%s", r.Trouble[0].Reason, r.Trouble[0].Message)
}

func (s *scheduler) preparePackages(ctx context.Context, h *journal.Header) (*gotest.Listing, error) {
	listing, err := gotest.List(ctx, BuildOptions(s.Config), s.Packages)
	if err != nil {
		return nil, err
	}
	if s.instrumented() && !s.hunts && !slices.ContainsFunc(listing.Packages, instrument.Taps) {
		return nil, fmt.Errorf("can't place the hook: the tests of %s don't use client-go", strings.Join(s.Packages, " "))
	}
	h.Source = listing.Source
	h.ModuleDir, h.ModuleDirs = gotest.ModuleDirs(listing.Packages)
	for _, p := range listing.Packages {
		probed := s.instrumented() && (s.hunts || instrument.Taps(p)) || s.Controllers != "" && p.Envtest
		suite, err := s.launcher.Build(ctx, p, probed)
		if err != nil {
			return nil, err
		}
		s.addLane(suite)
	}
	return listing, nil
}

// commit stands for the manifests and other files that tests read. Outside a git
// repository there is none.
func commit(ctx context.Context, dir string) string {
	git := exec.CommandContext(ctx, "git", "rev-parse", "HEAD")
	git.Dir = dir
	id, _ := git.Output()
	return strings.TrimSpace(string(id))
}
