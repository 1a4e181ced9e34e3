package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/code/changed"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/instrument"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/sandbox"
	"github.com/flakekit/flakekit/internal/trial"
)

// stateVersion changes with the meaning of the state or of the journal. Only a flakekit with the same
// stateVersion can resume a hunt.
const stateVersion = 3

// state is what it takes to resume a hunt, beside its trials.
type state struct {
	Version  int
	Campaign result.Campaign
	Dir      string
	Source   string
	// Inputs are the other files that the tests may read.
	Inputs *changed.Snapshot

	Faults            []string
	Strict            bool
	MaxDelay, Timeout time.Duration
	Shard, Shards     int
	Baseline          string
	// Since is the commit that the user's ref led to.
	Since  string
	Chosen []result.Chosen
	// Choices are by package. They aren't made again, since the files that the tests write would pass for changes.
	Choices map[string]changed.Choice
	// Unbuilt are the changed tests that build constraints leave out.
	Unbuilt []changed.Block
	// Whole lists the packages whose chosen tests can't be run by themselves.
	Whole       []string
	Unstartable []unstartable
	// Unwoven lists the packages that are built without points.
	Unwoven []string

	// Controls is the report as it was after the first controls, or nil if they haven't ended.
	Controls *result.Report
}

// entry is one of a hunt's lines in the journal. A later State, and later Manners, take the place of earlier ones.
type entry struct {
	State  *state              `json:",omitempty"`
	Trials []*experiment.Trial `json:",omitempty"`
	// Manners are by package.
	Manners map[string]launch.Manners `json:",omitempty"`
	// Finished says that the hunt has nothing left to ask.
	Finished bool `json:",omitempty"`
}

// progress is what a journal's entries add up to.
type progress struct {
	state
	trials   []*experiment.Trial
	manners  map[string]launch.Manners
	finished bool
}

func readProgress(dir string) (*progress, error) {
	entries, err := journal.Entries[entry](dir)
	p := &progress{}
	for _, e := range entries {
		if e.State != nil {
			p.state = *e.State
		}
		if e.Manners != nil {
			p.manners = e.Manners
		}
		p.trials = append(p.trials, e.Trials...)
		p.finished = p.finished || e.Finished
	}
	return p, err
}

// newState sets h.state, for a new hunt or a resumed hunt. It refuses to resume if the code has changed.
func (h *hunter) newState(source string) (err error) {
	c := h.config
	if c.resumed != nil {
		h.state = c.resumed.state
		if source != h.state.Source {
			return fmt.Errorf("the code has changed since the hunt in %s began, so its runs say nothing of it now: start a new hunt", c.Out)
		}
		return nil
	}
	h.state = state{
		Version: stateVersion, Campaign: c.Campaign, Source: source,
		Faults: c.Faults, Strict: c.Strict, MaxDelay: c.MaxDelay, Timeout: c.Timeout, Shard: c.Shard, Shards: c.Shards,
	}
	if c.Baseline != "" {
		h.state.Baseline, _ = filepath.Abs(c.Baseline)
	}
	h.state.Dir, err = filepath.Abs(c.Dir)
	return err
}

// recordInputs notes the files that the tests may read. If runs of an earlier process are to be kept, it
// checks that those files are as they were.
func (h *hunter) recordInputs(ctx context.Context) error {
	if len(h.searches) == 0 {
		return nil
	}
	var packages []*gotest.Package
	for _, s := range h.searches {
		packages = append(packages, s.pkg)
	}
	h.inputs = changed.InputsOf(ctx, packages, h.config.setting())
	out := h.config.Out
	switch {
	case h.state.Controls == nil:
		h.state.Inputs = h.inputs.Snapshot()
		return nil
	case h.state.Inputs.Partial:
		return fmt.Errorf("the checkout has too many files to tell whether any has changed since the hunt in %s began: start a new hunt", out)
	}
	if names := h.inputs.Changed(h.state.Inputs, outdir.LastRun(out)); len(names) > 0 {
		return fmt.Errorf("files that the tests may read have changed since the hunt in %s began: %s. Undo that, or start a new hunt", out, listedFew(names))
	}
	return nil
}

func (c Config) setting() changed.Setting {
	return changed.Setting{Env: c.Env, Args: c.Args, Baseline: c.Baseline, UseCluster: c.UseCluster}
}

// begun is called when the report folder is ready.
func (h *hunter) begun(out string) error {
	h.config.Out = out
	return journal.Append(out, entry{State: &h.state})
}

// controlled puts the first controls into the journal, in one line with the state that they lead to.
func (h *hunter) controlled() error {
	h.report.Hunt.Trials = h.finished
	h.state.Controls = h.report
	h.inputs.NoteOutputs(h.state.Inputs)
	h.journalled = h.manners()
	e := entry{State: &h.state, Manners: h.journalled}
	for _, s := range h.searches {
		e.Trials = append(e.Trials, s.history.Trials...)
	}
	return journal.Append(h.report.Dir, e)
}

// copyOf returns a report whose gaps, notes and figures don't change with r's.
func copyOf(r *result.Report) *result.Report {
	report, hunt := *r, *r.Hunt
	report.Hunt = &hunt
	report.Gaps = slices.Clone(r.Gaps)
	report.Notes = slices.Clone(r.Notes)
	return &report
}

func (h *hunter) manners() map[string]launch.Manners {
	manners := map[string]launch.Manners{}
	for _, s := range h.searches {
		if s.suite != nil {
			manners[s.pkg.ImportPath] = s.suite.Manners()
		}
	}
	return manners
}

// remembering is the driver of a hunt that can be resumed. It saves what the trials show of how runs must be kept apart.
type remembering struct{ *hunter }

func (h remembering) Finished(a *launch.Attempt) (keep bool, err error) {
	keep, err = h.hunter.Finished(a)
	if manners := h.manners(); !reflect.DeepEqual(manners, h.journalled) {
		h.journalled = manners
		err = errors.Join(err, journal.Append(h.report.Dir, entry{Manners: manners}))
	}
	return keep, err
}

// Resume returns the hunt that was begun in a folder. From c it keeps only the settings that may change on
// resuming, such as the budget.
func (c Config) Resume(dir string) (Config, error) {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	s, err := readProgress(dir)
	switch {
	case has(outdir.FormerState) || s.Version != 0 && s.Version != stateVersion:
		return c, fmt.Errorf("the hunt in %s was begun by another release of flakekit: resume it with that one, or start a new hunt", dir)
	case !has(outdir.Journal) || err == nil && s.Version == 0:
		return c, fmt.Errorf("%s holds no hunt that can be resumed: name the folder that flakekit hunt was writing", dir)
	case err != nil || s.Controls != nil && (s.Controls.Hunt == nil || s.Inputs == nil):
		return c, fmt.Errorf("the hunt in %s is damaged: start a new one", dir)
	case s.Campaign.UseCluster && !c.UseCluster:
		return c, errors.New("the hunt was begun with --use-cluster: give it again if it may go on using your cluster")
	}
	c.Campaign, c.Dir, c.Out, c.resumed = s.Campaign, cmp.Or(c.Dir, s.Dir), dir, s
	c.Faults, c.Strict, c.MaxDelay, c.Timeout = s.Faults, s.Strict, s.MaxDelay, cmp.Or(c.Timeout, s.Timeout)
	c.Shard, c.Shards = s.Shard, s.Shards
	c.Since, c.Baseline = s.Since, cmp.Or(c.Baseline, s.Baseline)
	return c, nil
}

// reload takes the report and the histories up where they were left.
func (h *hunter) reload(ctx context.Context, launcher *launch.Launcher) error {
	r := h.state.Controls
	r.Dir = h.config.Out
	release, err := outdir.Lock(r.Dir)
	if err != nil {
		return err
	}
	defer release()
	trials := h.config.resumed.trials
	h.journalled = h.config.resumed.manners
	if err := journal.Mend(r.Dir); err != nil {
		return err
	}
	if last, err := journal.Open(r.Dir); err == nil && last.Hunt != nil {
		r.Hunt.Seconds = max(r.Hunt.Seconds, last.Hunt.Seconds)
	}
	r.Hunt.Baseline = h.config.Baseline
	h.report, h.finished = r, r.Hunt.Trials
	for _, path := range h.state.Unwoven {
		launcher.Unweave(path)
	}
	for _, s := range h.searches {
		s.suite, err = launcher.Build(ctx, s.pkg, true)
		if err != nil {
			return err
		}
		s.suite.Longest = time.Duration(r.Load.RunSeconds * float64(time.Second))
		s.suite.Adopt(h.journalled[s.pkg.ImportPath])
	}
	for _, t := range trials {
		if err := h.restore(t); err != nil {
			return err
		}
	}
	for _, s := range h.searches {
		s.chooseLeaners()
	}
	h.budget.began = time.Now()
	fmt.Fprintf(h.config.Log, "going on after %d runs\n", len(trials))
	return h.dropUnfinished(trials)
}

func (h *hunter) restore(t *experiment.Trial) error {
	i := slices.IndexFunc(h.searches, func(s *search) bool { return s.pkg.ImportPath == t.Package })
	if i < 0 || !filepath.IsLocal(t.Folder) {
		return fmt.Errorf("the hunt in %s has runs of %s, which is not among its packages now: start a new one", h.report.Dir, t.Package)
	}
	s := h.searches[i]
	run, err := trial.ReadTrace(filepath.Join(h.report.Dir, t.Folder, instrument.TraceFile))
	run.Events = t.Events
	s.history.Add(t)
	if t.First {
		s.learn(run)
		return err
	}
	s.noteSurpluses(t, run)
	var number int
	_, _ = fmt.Sscanf(path.Base(t.Folder), trialName, &number)
	h.started = max(h.started, number)
	h.finished += max(t.Repeats, 1)
	return err
}

// dropUnfinished removes the folders of the runs that were under way, whose names will be used again.
func (h *hunter) dropUnfinished(finished []*experiment.Trial) error {
	folders, _ := fs.Glob(os.DirFS(h.report.Dir), outdir.Runs+"/trial-*")
	for _, folder := range folders {
		if !slices.ContainsFunc(finished, func(t *experiment.Trial) bool { return t.Folder == folder }) {
			if err := sandbox.Remove(filepath.Join(h.report.Dir, folder)); err != nil {
				return err
			}
		}
	}
	return nil
}
