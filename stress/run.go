package stress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/flakekit/flakekit/internal/assets"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/internal/machine"
	"github.com/flakekit/flakekit/internal/outdir"
	"github.com/flakekit/flakekit/internal/pace"
	"github.com/flakekit/flakekit/internal/proc"
	"github.com/flakekit/flakekit/internal/sandbox"
)

// Run carries out a campaign, and writes report.json, the journal and the logs
// to the report folder. Failed tests are no error.
//
// An error means that the job could not be done: bad settings, a failed build, no
// test that ran, or the end of ctx. If runs had begun, the report of those that
// finished is returned with it. No process that Run started outlives it.
func Run(ctx context.Context, c Config) (*Report, error) {
	c, err := c.complete()
	if err == nil {
		err = proc.Supported()
	}
	if err == nil && c.Out != "" {
		err = outdir.Check(c.Out)
	}
	if err != nil {
		return nil, err
	}
	box, err := sandbox.New(c.Env, c.UseCluster)
	if err != nil {
		return nil, err
	}
	defer box.Close()

	s := &scheduler{Config: c, box: box, family: proc.FamilyOf(ctx)}
	h := header{Version: formatVersion, Campaign: c.Campaign, Shards: c.Shards, Holds: []int{c.Shard}, Timeout: c.Timeout.String(), Command: c.command()}
	h.Hunt = pace.AreControls(ctx)
	if c.Exec != "" {
		s.prepareCommand(ctx)
	} else if err = s.preparePackages(ctx, &h); err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	h.Source += commit(ctx, c.Dir)
	for _, lane := range s.lanes {
		h.Targets = append(h.Targets, lane.name)
	}
	s.meter = machine.NewMeter(c.CPUs)
	if h.CPUs = s.meter.CPUs(); c.CPUs > 0 && runtime.GOOS != "linux" {
		fmt.Fprintf(c.Log, "%s can't confine processes to CPUs: --cpus only sets GOMAXPROCS and the number of runs at a time\n", runtime.GOOS)
		box.Set("GOMAXPROCS", strconv.Itoa(c.CPUs))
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
	stopLoad, err := s.startLoad()
	defer stopLoad()
	if err != nil {
		return nil, err
	}
	if s.journal, err = createJournal(s.Out, h); err != nil {
		return nil, err
	}
	err = s.run(ctx)
	if err == nil {
		if err = s.inVain(); err != nil {
			// So that flakekit merge and flakekit report don't take it for a pass.
			first, _, _ := strings.Cut(err.Error(), "\n")
			err = errors.Join(err, s.log(event{Gap: first}))
		}
	}
	report, saveErr := s.journal.finish(s.Out)
	return report, errors.Join(err, saveErr)
}

// inVain says why the runs, which came to their end, tested nothing.
func (s *scheduler) inVain() error {
	switch r := s.journal.tally.report(s.Out); {
	case r.FailedRuns == 0 && (r.Runs == 0 || s.Exec == "" && len(r.Tests) == 0):
		return nothingRan(r)
	case r.FailedRuns == 0 && slices.ContainsFunc(s.Args, choosesSpecs.MatchString) && !s.journal.tally.hasSpecs():
		return errors.New("no test ran that was asked for: the Ginkgo filter chose no spec")
	case s.instrumented() && !s.hooked:
		return errNoRequest
	}
	return nil
}

var choosesSpecs = regexp.MustCompile(`^--?ginkgo\.(focus|label-filter)`)

var errNoTests = errors.New("no test ran: the filters match none, or all were skipped")

func nothingRan(r *Report) error {
	if len(r.Trouble) == 0 {
		return errNoTests
	}
	return fmt.Errorf("no test ran: %s\n%s", r.Trouble[0].Reason, r.Trouble[0].Message)
}

func (s *scheduler) preparePackages(ctx context.Context, h *header) error {
	options := gotest.Options{Dir: s.Dir, Tags: s.Tags, Race: s.Race}
	listing, err := gotest.List(ctx, options, s.Packages)
	if err == nil && s.instrumented() {
		_, err = instrument.Fitting(listing.Packages, s.Packages)
	}
	if err != nil {
		return err
	}
	builder := gotest.Builder{Options: options, Family: s.family, Work: s.box.Work, Procs: s.Procs}
	for _, p := range listing.Packages {
		if p.Envtest && !s.servers {
			s.servers = true
			if err := s.box.ProvideServers(ctx, p.Dir, s.Log); err != nil {
				return err
			}
		}
		fmt.Fprintf(s.Log, "building %s\n", p.ImportPath)
		l, err := s.build(ctx, builder, p)
		if err != nil {
			return err
		}
		s.lanes = append(s.lanes, l)
	}
	h.Source, h.ModuleDir = listing.Source, listing.Packages[0].Module.InRepository()
	return nil
}

// prepareCommand can't know whether the command needs servers, so it offers
// those that are there and installs none.
func (s *scheduler) prepareCommand(ctx context.Context) {
	if set, err := assets.FindInstalled(ctx, s.Dir); err == nil {
		s.box.Set(assets.EnvDir, set.Dir)
	}
	s.lanes = []*lane{{name: s.Exec, runner: gotest.Shell{Line: s.Exec, Dir: s.Dir}}}
}

// commit stands for the manifests and other files that tests read. Outside a git
// repository there is none.
func commit(ctx context.Context, dir string) string {
	git := exec.CommandContext(ctx, "git", "rev-parse", "HEAD")
	git.Dir = dir
	id, _ := git.Output()
	return strings.TrimSpace(string(id))
}

// startLoad starts the busy loops, on the processors that the runs have.
func (s *scheduler) startLoad() (stop func(), err error) {
	var loops []*proc.Tree
	stop = func() {
		for _, loop := range loops {
			loop.Kill()
			_, _ = loop.Wait()
		}
	}
	for range s.Load {
		loop, err := s.family.Start(proc.Command{Path: "sh", Args: []string{"-c", "while :; do :; done"}, Output: io.Discard, CPUs: s.meter.Pinned()})
		if err != nil {
			return stop, fmt.Errorf("starting the load: %w", err)
		}
		loops = append(loops, loop)
	}
	return stop, nil
}
