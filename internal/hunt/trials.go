package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/code/changed"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
)

const trialName = "trial-%04d"

// repeatingShare is the part of a short budget that a package's repeats may take.
const repeatingShare = 10

// hunter is the launcher's driver for a hunt's trials.
type hunter struct {
	// listing is what the patterns match. apart says why the last controls disturbed each other, if they did.
	listing  *gotest.Listing
	apart    string
	config   Config
	budget   budget
	searches []*search
	report   *result.Report
	state    state
	// journalled are the manners that the journal has.
	journalled map[string]launch.Manners
	forecast   forecast
	// inputs are the files that the tests may read. A chase has none, as it can't be resumed.
	inputs *changed.Inputs
	// toBuild are packages that --since hasn't chosen, and that are built to show that an unused helper compiles.
	toBuild []*gotest.Package
	// resumable says that the hunt was cut short, and that all its folders are still needed.
	resumable bool

	started, finished int
	owners            map[int]*search // by the trial's number
	watchers          map[*launch.Attempt]*trial.Watcher
	outOfBudget       bool
	vetted            vetter
}

func (h *hunter) searchOf(suite *launch.Suite) *search {
	return h.searches[slices.IndexFunc(h.searches, func(s *search) bool { return s.pkg.ImportPath == suite.Name })]
}

// runTrials makes and journals the runs that d asks for. d is h itself, or a chaser built on h.
func (h *hunter) runTrials(ctx context.Context, launcher *launch.Launcher, d launch.Driver) (err error) {
	began := time.Now()
	defer func() { h.report.Hunt.Seconds += time.Since(began).Round(time.Millisecond).Seconds() }()
	h.owners, h.watchers = map[int]*search{}, map[*launch.Attempt]*trial.Watcher{}
	h.vetted = h.newVetter(ctx)
	for _, s := range h.searches {
		s.vetted, s.dir, s.forChance = h.vetted, h.report.Dir, h.budget.length/chanceShare
		s.beginRepeats(min(cmp.Or(h.config.repeating, longestRepeating), h.budget.length/repeatingShare), h.report.Campaign.Args)
		err = errors.Join(err, s.reconsider())
	}
	if err == nil && len(h.searches) > 0 {
		h.beginForecast()
	}
	if err == nil && len(h.searches) > 0 && h.state.Controls == nil {
		err = h.controlled()
	}
	if err != nil {
		return err
	}
	err = launcher.Drive(ctx, h.report.Dir, d)
	for _, s := range h.searches {
		if cutShort := s.repeats.take(); cutShort != nil {
			err = errors.Join(err, h.add(s, cutShort...))
		}
	}
	return err
}

// Next starts a trial of the package that has had the fewest.
func (h *hunter) Next(mayStart func(*launch.Suite) bool) *launch.Run {
	campaign := h.report.Campaign
	for _, s := range slices.SortedStableFunc(slices.Values(h.searches), func(a, b *search) int { return a.started - b.started }) {
		if s.suite == nil || !mayStart(s.suite) {
			continue
		}
		if h.budget.pressing() && !s.hurry {
			s.hurry, s.waiting = true, false
			s.review.Questions = slices.DeleteFunc(s.review.Questions, func(q experiment.Question) bool { return q.Optional })
		}
		t := s.next(campaign.Args)
		if t == nil {
			continue
		}
		if h.budget.spent() {
			h.outOfBudget = true
			return nil
		}
		h.started++
		s.started++
		s.running[h.started], h.owners[h.started] = t, s
		return &launch.Run{
			Suite: s.suite, Number: h.started, Name: fmt.Sprintf(trialName, h.started), Args: slices.Concat(s.scope.Flags, t.Part, campaign.Args),
			Seed: campaign.Seed, Shuffle: campaign.Shuffle, Timeout: cmp.Or(h.config.Timeout, repeat.DefaultTimeout),
			Fresh: s.fresh || slices.ContainsFunc(t.Asked, func(q experiment.Question) bool { return q.Fresh }), Plan: s.planFor(t),
		}
	}
	return nil
}

// Watch ends the trials that have nothing more to tell. At the end of the budget that is all
// of them, so that what they have seen so far is kept.
func (h *hunter) Watch(running []*launch.Attempt) error {
	for _, a := range running {
		if h.budget.spent() {
			h.outOfBudget = true
			a.Stop()
			continue
		}
		if h.watchers[a] == nil {
			s := h.owners[a.Number]
			h.watchers[a] = &trial.Watcher{Ends: s.ends, Awaited: s.awaited, MaxDelay: h.config.MaxDelay}
			if s.isPlain() {
				h.watchers[a].MaxDelay, h.watchers[a].Hasty = h.stallInCode(s), true
			}
		}
		if err := h.watchers[a].Watch(a); err != nil {
			return err
		}
	}
	if h.config.Trials != nil {
		p := Progress{Done: h.finished, Running: len(running), Elapsed: time.Since(h.budget.began), Budget: h.budget.length}
		p.Left = h.timeLeft()
		h.config.Trials(p)
	}
	return nil
}

// Finished puts a trial into the journal and the history. Its folder stays until the report is made.
func (h *hunter) Finished(a *launch.Attempt) (keep bool, err error) {
	h.finished++
	cut := h.watchers[a] != nil && h.watchers[a].Cut
	delete(h.watchers, a)
	for _, note := range a.Notes {
		fmt.Fprintln(h.config.Log, note)
		h.report.Notes = append(h.report.Notes, note)
	}
	if a.Gap != "" {
		h.report.Gaps = add(h.report.Gaps, a.Gap)
	}
	if a.Result.Usage != "" {
		return false, errors.New(a.Result.Usage)
	}
	if a.Void && !a.Lost {
		return false, nil
	}
	s := h.owners[a.Number]
	t := s.running[a.Number]
	delete(s.running, a.Number)
	run, err := trial.Read(a)
	if err != nil {
		return false, err
	}
	t.Folder, t.Warm, t.Took = a.Folder, a.Warm, time.Since(a.Began)
	t.Outcomes, t.Events = run.Outcomes(), run.Events
	for i, o := range t.Outcomes {
		t.Outcomes[i].Cut = o.Cut || cut && o.Failure != nil && o.Failure.Kind == gotest.Timeout
	}
	if h.outOfBudget { // Forget the questions that the stopped run didn't reach, so that a resumed hunt doesn't take them for unreachable.
		t.Asked = slices.DeleteFunc(t.Asked, func(q experiment.Question) bool { return q.Sequence == nil && t.Outcomes.Of(q.Test) == nil })
		if t.Sequence() != nil && a.Stopped {
			return false, nil
		}
	}
	if t.First {
		s.learn(run)
	}
	if s.target != nil {
		markUnlike(s.target, t, run)
	}
	if a.Lost {
		t.Part = nil // Running only a part of the suite is not why the run was lost.
	}
	s.noteSurpluses(t, run)
	if t.Repeats == 0 {
		return true, h.add(s, t)
	}
	keep = s.repeats.finish(t)
	if s.repeats.underWay() {
		return keep, nil
	}
	return keep, h.add(s, s.repeats.take()...)
}

func (h *hunter) add(s *search, trials ...*experiment.Trial) error {
	if err := journal.Append(h.report.Dir, entry{Trials: trials}); err != nil {
		return err
	}
	for _, t := range trials {
		s.history.Add(t)
	}
	if err := s.reconsider(); err != nil {
		return err
	}
	h.announce(s)
	h.reviseForecast()
	return nil
}

// announce tells of each finding as soon as it is confirmed.
func (h *hunter) announce(s *search) {
	for _, c := range s.review.Cases {
		if c.Verdict != experiment.Confirmed {
			continue
		}
		line := fmt.Sprintf("found     %s: %q fails under %s", place(c.Seen), c.Seen.Test, c.Intervention.Fault)
		if c.Seen.Test == "" {
			line = fmt.Sprintf("found     %s: the code around the tests fails under %s", place(c.Seen), c.Intervention.Fault)
		}
		if c.Write != "" {
			line = fmt.Sprintf("found     %s: %q fails when this write is refused", s.code.SiteOf(c.Write), c.Seen.Test)
		}
		if _, told := s.announced[line]; told {
			continue
		}
		s.announced[line] = c
		if h.config.accepted != nil && h.config.accepted.Has(s.keyOf(c)) {
			line += ", which the baseline accepts"
		}
		fmt.Fprintln(h.config.Log, line)
	}
}

// noteSurpluses keeps the lines at which a controller created far more than usual while events were late.
func (s *search) noteSurpluses(t *experiment.Trial, run *trace.Run) {
	orders := experiment.OrdersOf(t.Asked)
	for _, surplus := range trace.Surpluses(run.Requests(), s.controls) {
		if surplus.Gross() && orders[surplus.During].At == probe.AtEvent && orders[surplus.During].Act.Fault == "" {
			s.surpluses = append(s.surpluses, surplus)
		}
	}
}
