package hunt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/internal/jsonl"
	"github.com/flakekit/flakekit/internal/outdir"
	"github.com/flakekit/flakekit/internal/sandbox"
	"github.com/flakekit/flakekit/internal/trial"
	"github.com/flakekit/flakekit/stress"
)

// stateVersion changes with the meaning of the state or of the journal. Only a flakekit with the same
// stateVersion can resume a hunt.
const stateVersion = 1

// state is what it takes to resume a hunt, beside its journal.
type state struct {
	Version  int
	Campaign stress.Campaign
	Dir      string
	Source   string

	Faults            []string
	Strict            bool
	MaxDelay, Timeout time.Duration
	Shard, Shards     int
	Baseline          string
	// Since is the commit that the user's ref led to.
	Since  string
	Chosen []stress.Chosen
	// Whole lists the packages whose chosen tests don't pass by themselves.
	Whole []string

	// Controls is the report as it was after the first controls, or nil if they haven't ended.
	Controls *stress.Report
}

// newState sets h.state, for a new hunt or a resumed hunt. It refuses to resume if the code has changed.
func (h *hunter) newState(source string) (err error) {
	c := h.config
	if c.resumed != nil {
		h.state = *c.resumed
		if source != h.state.Source {
			return fmt.Errorf("the code has changed since the hunt in %s began, so its runs say nothing of it now: start a new hunt", c.Out)
		}
		return nil
	}
	h.state = state{
		Version: stateVersion, Campaign: c.Campaign, Source: source,
		Faults: c.Faults, Strict: c.Strict, MaxDelay: c.MaxDelay, Timeout: c.Timeout, Shard: c.Shard, Shards: c.Shards,
	}
	if h.diff != nil {
		h.state.Since = h.diff.Base
	}
	if c.Baseline != "" {
		h.state.Baseline, _ = filepath.Abs(c.Baseline)
	}
	h.state.Dir, err = filepath.Abs(c.Dir)
	return err
}

// begun is called when the report folder is ready.
func (h *hunter) begun(out string) error {
	h.config.Out = out
	return outdir.Write(out, outdir.State, func(w io.Writer) error { return json.NewEncoder(w).Encode(h.state) })
}

// controlled is called once the journal has the first controls.
func (h *hunter) controlled() error {
	h.report.Hunt.Trials = h.finished
	h.state.Controls = h.report
	return h.begun(h.report.Dir)
}

// Resume returns the hunt that was begun in a folder. From c it keeps only the settings that may change on
// resuming, such as the budget.
func (c Config) Resume(dir string) (Config, error) {
	var s state
	data, err := os.ReadFile(filepath.Join(dir, outdir.State))
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return c, fmt.Errorf("%s holds no hunt that can be resumed: name the folder that flakekit hunt was writing", dir)
	case err != nil || s.Version != stateVersion || s.Controls != nil && s.Controls.Hunt == nil:
		return c, fmt.Errorf("the hunt in %s is damaged, or is another flakekit's: start a new one", dir)
	case s.Campaign.UseCluster && !c.UseCluster:
		return c, errors.New("the hunt was begun with --use-cluster: give it again if it may go on using your cluster")
	}
	c.Campaign, c.Dir, c.Out, c.resumed = s.Campaign, cmp.Or(c.Dir, s.Dir), dir, &s
	c.Faults, c.Strict, c.MaxDelay, c.Timeout = s.Faults, s.Strict, s.MaxDelay, cmp.Or(c.Timeout, s.Timeout)
	c.Shard, c.Shards = s.Shard, s.Shards
	c.Since, c.Baseline = s.Since, cmp.Or(c.Baseline, s.Baseline)
	return c, nil
}

// reload takes the report and the histories up where they were left.
func (h *hunter) reload(ctx context.Context, launcher *trial.Launcher) error {
	r := h.state.Controls
	r.Dir = h.config.Out
	release, err := outdir.Lock(r.Dir)
	if err != nil {
		return err
	}
	defer release()
	trials, err := (&jsonl.Follower[evidence.Trial]{Path: filepath.Join(r.Dir, outdir.Trials)}).Next()
	if err != nil {
		return fmt.Errorf("the hunt is damaged, so start a new one: %w", err)
	}
	if last, err := stress.Open(r.Dir); err == nil && last.Hunt != nil {
		r.Hunt.Seconds = max(r.Hunt.Seconds, last.Hunt.Seconds)
	}
	r.Gaps = slices.DeleteFunc(r.Gaps, func(gap string) bool { return gap == unfinished })
	r.Hunt.Baseline = h.config.Baseline
	h.report, h.finished = r, r.Hunt.Trials
	for _, s := range h.searches {
		s.suite, err = launcher.Build(ctx, s.pkg, true)
		if err != nil {
			return err
		}
		s.suite.Longest = time.Duration(r.Load.RunSeconds * float64(time.Second))
	}
	for _, t := range trials {
		if err := h.restore(t); err != nil {
			return err
		}
	}
	h.budget.began = time.Now()
	fmt.Fprintf(h.config.Log, "going on after %d runs\n", len(trials))
	return h.dropUnfinished(trials)
}

func (h *hunter) restore(t *evidence.Trial) error {
	i := slices.IndexFunc(h.searches, func(s *search) bool { return s.pkg.ImportPath == t.Package })
	if i < 0 || !filepath.IsLocal(t.Folder) {
		return fmt.Errorf("the hunt in %s has runs of %s, which is not among its packages now: start a new one", h.report.Dir, t.Package)
	}
	s := h.searches[i]
	run, err := readTrace(filepath.Join(h.report.Dir, t.Folder, instrument.TraceFile))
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
	h.finished++
	return err
}

// dropUnfinished removes the folders of the runs that were under way, whose names will be used again.
func (h *hunter) dropUnfinished(finished []*evidence.Trial) error {
	folders, _ := fs.Glob(os.DirFS(h.report.Dir), outdir.Runs+"/trial-*")
	for _, folder := range folders {
		if !slices.ContainsFunc(finished, func(t *evidence.Trial) bool { return t.Folder == folder }) {
			if err := sandbox.Remove(filepath.Join(h.report.Dir, folder)); err != nil {
				return err
			}
		}
	}
	return nil
}
